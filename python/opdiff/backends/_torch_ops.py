"""Our ops, as PyTorch's. Each entry takes the operands, and then the attributes by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..tracing.tensor import DTYPES
from . import Declined

Function = Callable[..., Any]


def only_if(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


SAME = """abs neg exp expm1 log log1p sqrt rsqrt reciprocal sin cos tan asin acos atan sinh cosh
    asinh acosh atanh floor ceil round sigmoid add sub mul pow atan2 maximum minimum bitwise_and
    bitwise_or bitwise_xor bitwise_not logical_and logical_or logical_xor logical_not matmul
    not_equal less less_equal greater greater_equal sign""".split()

# These can write to a tensor that they are given.
WITH_OUT: dict[str, Function] = {name: getattr(torch, name) for name in SAME} | {
    "equal": torch.eq,
    "select": torch.where,
    "div": torch.div,
    "truncate_mod": torch.fmod,
    "tanh": lambda x, ulps_at_one, **out: torch.tanh(x, **out),
    "erf": lambda x, ulps_at_one, **out: torch.erf(x, **out),
    "clamp": torch.clamp,
    "tril": torch.tril,
    "triu": torch.triu,
    "cumsum": lambda x, axis, **out: torch.cumsum(x, axis, dtype=x.dtype, **out),
    "cumprod": lambda x, axis, **out: torch.cumprod(x, axis, dtype=x.dtype, **out),
    "concat": lambda *parts, axis, **out: torch.cat(parts, axis, **out),
}


def reduction(reduce: Function, x: Tensor, axes: list[int], keep_dims: int) -> Any:
    only_if(axes, "no axes would mean all")
    return reduce(x, axes, bool(keep_dims)).to(x.dtype)


def product(x: Tensor, axes: list[int], keep: bool) -> Any:
    only_if(len(axes) == 1, "prod takes one axis")
    return x.prod(axes[0], keep)


def gather(x: Tensor, indices: Tensor, axis: int) -> Any:
    return x[(slice(None),) * axis + (indices,)]


def scatter_add(x: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Any:
    return torch.ops.aten.index_put(x, [None] * axis + [indices], updates, True)


def sliced(x: Tensor, start: list[int], size: list[int], step: list[int]) -> Any:
    steps = step or [1] * x.ndim
    only_if(all(n > 0 for n in steps), "a slice goes forward")
    return x[tuple(slice(a, a + n * by, by) for a, n, by in zip(start, size, steps, strict=True))]


def pad(x: Tensor, before: list[int], after: list[int], value: float) -> Any:
    margins = [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair]
    return F.pad(x, margins, value=value)


def gemm(a: Tensor, b: Tensor, *bias: Tensor, dtype: str, **transposes: int) -> Any:
    only_if(a.is_floating_point() and DTYPES.get(dtype, a.dtype) == a.dtype, "one float dtype")
    a = a.mT if transposes["transpose_a"] else a
    b = b.mT if transposes["transpose_b"] else b
    return (torch.addmm if a.ndim == 2 else torch.baddbmm)(*bias, a, b) if bias else a @ b


def symmetric(padding: list[int], mode: str = "explicit") -> list[int]:
    half = padding[: len(padding) // 2]
    only_if(mode == "explicit" and padding == half * 2, "its padding is the same on both sides")
    return half


def convolution(
    convolve: Function,
    x: Tensor,
    w: Tensor,
    padding: list[int],
    mode: str = "explicit",
    **rest: Any,
) -> Any:
    return convolve(x, w, padding=symmetric(padding, mode), **rest)


def pool(name: str, x: Tensor, kernel: list[int], stride: list[int], **a: Any) -> Any:
    only_if(x.ndim == len(kernel) + 2, "a pool has no channels after its axes")
    options = {"padding": symmetric(a["padding"], a["mode"]), "ceil_mode": bool(a["ceil_mode"])}
    if name == "avg":
        only_if(set(a["dilation"]) == {1}, "a mean has no dilation")
        options["count_include_pad"] = bool(a["count_padding"])
    else:
        options["dilation"] = a["dilation"]
    return getattr(F, f"{name}_pool{len(kernel)}d")(x, kernel, stride, **options)


def adaptive_pool(name: str, x: Tensor, size: list[int]) -> Any:
    only_if(x.ndim == len(size) + 2, "a pool has no channels after its axes")
    return getattr(F, f"adaptive_{name}_pool{len(size)}d")(x, size)


def with_statistics(y: Tensor, x: Tensor, axes: list[int]) -> list[Tensor]:
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    return [y, x.mean(axes), x.var(axes, correction=0)]


def layer_norm(x: Tensor, *affine: Tensor, axis: int, parameter_axis: int, epsilon: float) -> Any:
    only_if(axis == parameter_axis, "its parameters have the shape of what it normalises")
    y = F.layer_norm(x, x.shape[axis:], *affine, epsilon)
    return with_statistics(y, x, list(range(axis, x.ndim)))


def batch_norm(x: Tensor, *operands: Tensor, channel_axes: list[int], epsilon: float) -> Any:
    only_if(channel_axes == [1], "its channels are axis 1")
    if len(operands) == 4:
        only_if(not operands[2].requires_grad, "its statistics have no gradient")
        only_if(not operands[3].requires_grad, "its statistics have no gradient")
        return F.batch_norm(x, *operands[2:], *operands[:2], eps=epsilon)
    y = F.batch_norm(x, None, None, *operands, training=True, eps=epsilon)
    return with_statistics(y, x, [0, *range(2, x.ndim)])


def group_norm(x: Tensor, *affine: Tensor, groups: int, epsilon: float) -> Any:
    y = F.group_norm(x, groups, *affine, epsilon)
    return with_statistics(y, x.reshape(x.shape[0], groups, -1), [2])


def attention(q: Tensor, k: Tensor, v: Tensor, *mask: Tensor, **a: Any) -> Any:
    is_plain = not (a["window"] or a["soft_cap"] or a["logsumexp"]) and a["corner"] == "top_left"
    only_if(is_plain and not (mask and a["causal"]), "it lacks this kind of attention")
    only_if(
        all(x.is_floating_point() or x.dtype == torch.bool for x in mask), "it takes no lengths"
    )
    shares_heads = q.ndim > 2 and k.ndim > 2 and q.shape[-3] > k.shape[-3]
    return F.scaled_dot_product_attention(
        q,
        k,
        v,
        *mask,
        is_causal=bool(a["causal"]),
        scale=a["scale"] or None,
        enable_gqa=shares_heads,
    )


def cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int, dtype: str) -> Any:
    only_if(logits.ndim == 2 and not dtype, "it takes rows, and keeps their dtype")
    return F.cross_entropy(logits, labels, ignore_index=ignore_index, reduction="none")


def sort(x: Tensor, axis: int, descending: int, stable: int, k: int | None = None) -> Any:
    if k is None:
        return torch.sort(x, dim=axis, descending=bool(descending), stable=bool(stable))
    only_if(not stable, "topk is not stable")
    return torch.topk(x, k, axis, bool(descending))


def selu(x: Tensor, alpha: float, scale: float) -> Any:
    return torch.ops.aten.elu(x, alpha, scale)


def hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Any:
    only_if((alpha, beta) == (1 / 6, 0.5), "its line is fixed")
    return F.hardsigmoid(x)


OPS: dict[str, Function] = WITH_OUT | {
    "relu": F.relu,
    "silu": F.silu,
    "mish": F.mish,
    "softplus": F.softplus,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "hard_swish": F.hardswish,
    "hard_sigmoid": hard_sigmoid,
    "leaky_relu": lambda x, alpha: F.leaky_relu(x, alpha),
    "elu": F.elu,
    "selu": selu,
    "cast": lambda x, dtype: x.to(DTYPES[dtype]),
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, order: x.permute(order),
    "broadcast": lambda x, shape: x.expand(shape),
    "flip": lambda x, axes: x.flip(axes),
    "slice": sliced,
    "pad": pad,
    "gather": gather,
    "scatter_add": scatter_add,
    "sum": partial(reduction, torch.sum),
    "mean": partial(reduction, torch.mean),
    "max": partial(reduction, torch.amax),
    "min": partial(reduction, torch.amin),
    "prod": partial(reduction, product),
    "logsumexp": partial(reduction, torch.logsumexp),
    "argmax": lambda x, axis: x.argmax(axis),
    "argmin": lambda x, axis: x.argmin(axis),
    "sort": sort,
    "topk": sort,
    "softmax": lambda x, axis: x.softmax(axis),
    "log_softmax": lambda x, axis: x.log_softmax(axis),
    "cross_entropy": cross_entropy,
    "gemm": gemm,
    "einsum": lambda *operands, equation: torch.einsum(equation, *operands),
    "attention": attention,
    "layer_norm": layer_norm,
    "batch_norm": batch_norm,
    "batch_norm_inference": batch_norm,
    "group_norm": group_norm,
    "rms_norm": lambda x, gamma, axis, epsilon: F.rms_norm(x, x.shape[axis:], gamma, epsilon),
    "max_pool": partial(pool, "max"),
    "avg_pool": partial(pool, "avg"),
    "adaptive_max_pool": partial(adaptive_pool, "max"),
    "adaptive_avg_pool": partial(adaptive_pool, "avg"),
    **{
        name: partial(convolution, getattr(F, name))
        for name in (f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))
    },
}
