"""Each op that opdiff and PyTorch both have, as a call of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Fixed:
    """An operand that the fill does not decide, and that gets no gradient."""

    make: Callable[[torch.dtype], Tensor]


@dataclass(frozen=True)
class Call:
    op: str
    operands: list[Shape | Fixed]
    function: Callable[..., Tensor | tuple[Tensor, ...]]
    attributes: dict[str, Any] = field(default_factory=dict)
    has_gradient: bool = True


def indices(limit: int, *shape: int) -> Fixed:
    return Fixed(lambda _: torch.randint(limit, shape))


def flags(*shape: int) -> Fixed:
    return Fixed(lambda _: torch.rand(shape) < 0.7)


def between(low: float, high: float, *shape: int) -> Fixed:
    return Fixed(lambda dtype: (low + (high - low) * torch.rand(shape)).to(dtype))


def elementwise(shape: Shape) -> Iterator[Call]:
    names = "abs ceil cos erf exp expm1 floor log log1p neg reciprocal round rsqrt sigmoid sign"
    for op in [*names.split(), "sin", "sqrt", "tanh", "relu"]:
        yield Call(op, [shape], getattr(torch, op))
    for op in ["elu", "gelu", "leaky_relu", "silu", "softplus"]:
        yield Call(op, [shape], getattr(F, op))
    yield Call("gelu_tanh", [shape], lambda x: F.gelu(x, approximate="tanh"))
    yield Call("hard_swish", [shape], F.hardswish)
    yield Call("clamp", [shape], lambda x: x.clamp(-1, 1))
    for op in ["add", "sub", "mul", "div", "pow", "minimum", "maximum"]:
        yield Call(op, [shape, shape], getattr(torch, op))
    yield Call("mul", [shape, shape[-1:]], torch.mul)
    yield Call("truncate_mod", [shape, shape], torch.fmod)
    yield Call("equal", [shape, shape], torch.eq)
    for op in ["not_equal", "less", "less_equal", "greater", "greater_equal"]:
        yield Call(op, [shape, shape], getattr(torch, op))
    for op in ["logical_and", "logical_or", "logical_xor"]:
        yield Call(op, [flags(*shape), flags(*shape)], getattr(torch, op))
    yield Call("logical_not", [flags(*shape)], torch.logical_not)
    yield Call("select", [flags(*shape), shape, shape], torch.where)
    yield Call("axpby", [shape, shape], lambda x, y: x.add(y, alpha=0.5), {"beta": 0.5})
    yield Call("add_n", [shape] * 3, lambda *xs: torch.stack(xs).sum(0))
    yield Call(
        "dropout",
        [shape, flags(*shape)],
        lambda x, mask: torch.ops.aten.native_dropout_backward(x, mask, 2.0),
    )
    for name, dtype in [("f16", torch.half), ("bf16", torch.bfloat16), ("i32", torch.int32)]:
        yield Call("cast", [shape], lambda x, to=dtype: x.to(to), {"dtype": name})
    for name, dtype in [("e4m3", torch.float8_e4m3fn), ("e5m2", torch.float8_e5m2)]:
        yield Call("cast", [shape], lambda x, to=dtype: x.to(to), {"dtype": name}, False)


def quantisation(shape: Shape) -> Iterator[Call]:
    def quantize(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        return torch.quantize_per_tensor(x, float(scale), int(zero), torch.qint8).int_repr()

    def dequantize(q: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        made = torch._make_per_tensor_quantized_tensor(q, float(scale), int(zero))
        return made.dequantize().to(scale.dtype)

    levels = Fixed(lambda _: torch.randint(-128, 128, shape, dtype=torch.int8))
    zero = Fixed(lambda _: torch.tensor(3, dtype=torch.int8))
    yield Call("quantize", [shape, between(0.02, 0.1), zero], quantize)
    yield Call("dequantize", [levels, between(0.02, 0.1), zero], dequantize)


def along_rows(rows: int, n: int) -> Iterator[Call]:
    shape = (rows, n)
    for op, name in [("sum",) * 2, ("mean",) * 2, ("prod",) * 2, ("max", "amax"), ("min", "amin")]:
        function = getattr(torch, name)
        yield Call(op, [shape], partial(function, dim=-1))
        yield Call(op, [(n, rows)], partial(function, dim=0), {"axes": [0]})
    for op in ["argmax", "argmin", "cumsum", "softmax", "log_softmax"]:
        yield Call(op, [shape], partial(getattr(torch, op), dim=-1))
    for op in ["softmax", "log_softmax"]:
        yield Call(op, [(n, rows)], partial(getattr(torch, op), dim=0), {"axis": 0})
    yield Call("layer_norm", [shape, (n,), (n,)], lambda x, g, b: F.layer_norm(x, (n,), g, b))
    yield Call("rms_norm", [shape, (n,)], lambda x, g: F.rms_norm(x, (n,), g, 1e-5))
    yield Call(
        "cross_entropy",
        [shape, indices(n, rows)],
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
    )
    yield Call("matmul", [shape, (n, 7)], torch.matmul)
    yield Call("matmul", [(2, rows, n), (2, n, 1)], torch.matmul)
    yield Call("gemm", [shape, (7, n), (7,)], F.linear, {"transpose_b": 1})


def movement(rows: int, n: int) -> Iterator[Call]:
    shape = (rows, n)
    yield Call("reshape", [shape], torch.flatten)
    yield Call("transpose", [shape], torch.t)
    yield Call("broadcast", [(rows, 1)], lambda x: x.expand(shape), {"shape": shape})
    yield Call("concat", [shape, (2, n)], lambda *xs: torch.cat(xs))
    yield Call("slice", [shape], lambda x: x[1:, 2:5], {"start": [1, 2], "size": [rows - 1, 3]})
    yield Call("pad", [shape], lambda x: F.pad(x, (1, 2)), {"before": [0, 1], "after": [0, 2]})
    yield Call("gather", [shape, indices(rows, 20)], lambda x, i: x.index_select(0, i))
    yield Call(
        "scatter_add", [(4, rows), indices(4, n), (n, rows)], lambda x, i, u: x.index_add(0, i, u)
    )
    yield Call(
        "unsorted_segment_sum",
        [(n, rows), indices(4, n)],
        lambda x, i: x.new_zeros(4, rows).index_add(0, i, x),
        {"segments": 4},
    )


def images(c: int, side: int) -> Iterator[Call]:
    image = (2, c, side, side)
    window = {"kernel": [3, 3], "padding": [1] * 4}
    yield Call("conv2d", [image, (6, c, 3, 3)], F.conv2d)
    yield Call(
        "conv2d",
        [image, (6, c // 2, 3, 3)],
        lambda x, w: F.conv2d(x, w, stride=2, padding=1, dilation=2, groups=2),
        {"stride": [2, 2], "padding": [1] * 4, "dilation": [2, 2], "groups": 2},
    )
    yield Call("max_pool", [image], lambda x: F.max_pool2d(x, 3, 2, 1), window)
    yield Call(
        "avg_pool", [image], lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), window
    )
    yield Call(
        "batch_norm", [image, (c,), (c,)], lambda x, g, b: F.batch_norm(x, None, None, g, b, True)
    )
    yield Call(
        "batch_norm_inference",
        [image, (c,), (c,), between(-1, 1, c), between(0.1, 2, c)],
        lambda x, g, b, mean, variance: F.batch_norm(x, mean, variance, g, b),
    )
    heads = (1, 2, side, 2 * c)
    for causal in [False, True]:
        yield Call(
            "attention",
            [heads] * 3,
            lambda q, k, v, on=causal: F.scaled_dot_product_attention(q, k, v, is_causal=on),
            {"causal": causal},
        )


def calls(large: bool) -> Iterator[Call]:
    rows, n = (3, 1027) if large else (8, 33)
    yield from elementwise((rows, n))
    yield from quantisation((rows, n))
    yield from along_rows(rows, n)
    yield from movement(rows, n)
    yield from images(*((16, 13) if large else (4, 7)))
