"""Rules for views, and for ops that move elements. A view with no rule is read by its strides."""

from itertools import accumulate
from typing import Any

import torch

from .._core import Value
from .rules import Op, Results, rule
from .tensor import take
from .tracer import on_tensors
from .values import call, full, narrowed


@rule("view _unsafe_view _reshape_alias squeeze unsqueeze expand alias detach lift_fresh")
@rule("lift_fresh_copy")
def same_elements(op: Op, x: Value, *_: object, **options: object) -> Any:
    return x if x.dtype == op.dtype else NotImplemented


@rule("permute")
def permute(op: Op, x: Value, order: list[int]) -> Value:
    return x.transpose([axis % x.rank for axis in order])


@rule("transpose t")
def transpose(op: Op, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return x.transpose(order)


@rule("slice")
def sliced(op: Op, x: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    places = range(x.shape[dim])[start:end:step]
    return narrowed(x, dim, places.start, len(places), step)


@rule("select")
def selected(op: Op, x: Value, dim: int, index: int) -> Value:
    return narrowed(x, dim, index % x.shape[dim], 1)


@rule("split split_with_sizes unsafe_split unsafe_split_with_sizes unbind")
def split(op: Op, x: Value, *args: Any) -> Results:
    dim = args[-1]
    sizes = [1 if op.name == "unbind" else y.shape[dim] for y in op.outs]
    starts = accumulate(sizes, initial=0)
    return [narrowed(x, dim, start, size) for start, size in zip(starts, sizes, strict=False)]


@rule("cat")
def cat(op: Op, parts: list[Value], dim: int) -> Value:
    kept = [x.cast(op.dtype) for x in parts if 0 not in x.shape]
    return call("concat", *kept, axis=dim) if kept else full(0, op.dtype, op.shape)


@rule("stack")
def stack(op: Op, parts: list[Value], dim: int) -> Value:
    shape = op.shape
    shape[dim] = 1
    return call("concat", *(x.cast(op.dtype).reshape(shape) for x in parts), axis=dim)


@rule("flip")
def flip(op: Op, x: Value, dims: list[int]) -> Value:
    return call("flip", x, axes=dims) if x.rank else x


@rule("tril triu")
def triangle(op: Op, x: Value, diagonal: int) -> Value:
    return call(op.name, x, diagonal=diagonal)


@rule("constant_pad_nd")
def pad(op: Op, x: Value, margins: list[int], value: float) -> Value:
    margins = [*margins, *[0] * (2 * x.rank - len(margins))]
    before, after = margins[-2::-2], margins[::-2]
    x = call(
        "pad", x, before=[max(n, 0) for n in before], after=[max(n, 0) for n in after], value=value
    )
    for axis, size in enumerate(op.shape):
        x = narrowed(x, axis, max(-before[axis], 0), size)
    return x


@rule("repeat roll im2col pixel_shuffle pixel_unshuffle channel_shuffle diag_embed block_diag")
@rule("reflection_pad1d reflection_pad2d reflection_pad3d")
@rule("replication_pad1d replication_pad2d replication_pad3d")
@rule("slice_scatter select_scatter diagonal_scatter")
def rearranged(op: Op, *_: object, **options: object) -> Value:
    """PyTorch says where each element goes, when it runs the op on their numbers. 0 stays 0."""
    parts = [full(0, op.dtype, [1])]

    def numbered(x: Any) -> torch.Tensor:
        first = sum(part.shape[0] for part in parts)
        parts.append(op.tracer.read(x).cast(op.dtype).reshape([x.numel()]))
        return torch.arange(first, first + x.numel(), dtype=torch.float64).view(x.shape)

    places = op.func(*on_tensors(numbered, op.args), **op.kwargs).long()
    if len(parts) == 2 and places.all():
        return take(parts[1], places - 1)
    return take(call("concat", *parts), places)
