"""Rules for products, attention, norms and losses."""

import math
from typing import Any

import torch

from .._core import Value
from .rules import Op, Results, refuse_if, rule
from .tensor import constant
from .values import call, call_all, full, moved, wide


@rule("matmul mm bmm mv dot vdot")
def matmul(op: Op, a: Value, b: Value, *_: object) -> Value:
    a = a.reshape([1, *a.shape]) if a.rank == 1 else a
    b = b.reshape([*b.shape, 1]) if b.rank == 1 else b
    return call("matmul", a.cast(op.dtype), b.cast(op.dtype))


@rule("_int_mm")
def int_mm(op: Op, a: Value, b: Value) -> Value:
    return call("gemm", a, b)


@rule("linear")
def linear(op: Op, x: Value, weight: Value, bias: Value | None) -> Any:
    if weight.rank != 2:
        return NotImplemented
    x = x.reshape([1, *x.shape]) if x.rank == 1 else x
    return call("gemm", x, weight, *([bias] if bias is not None else []), transpose_b=True)


@rule("addmm baddbmm addmv addbmm")
def addmm(op: Op, c: Value, a: Value, b: Value, *, beta: float, alpha: float) -> Value:
    if op.name == "addmv":
        b, c = b.reshape([*b.shape, 1]), c.reshape([*c.shape, 1])
    if op.name == "addbmm":
        inner = a.shape[0] * a.shape[2]
        a, b = moved(a, [1]).reshape([a.shape[1], inner]), b.reshape([inner, b.shape[2]])
    if alpha == beta == 1:
        return call("gemm", a, b, c)
    product = wide(call("matmul", a, b)) * alpha
    return product if beta == 0 else product + wide(c) * beta


@rule("_scaled_mm")
def scaled_mm(
    op: Op, a: Value, b: Value, a_scale: Value, b_scale: Value, bias: Value | None, *_: object
) -> Value:
    scales = (s.reshape([]) if math.prod(s.shape) == 1 else s for s in (a_scale, b_scale))
    refuse_if(a_scale.dtype != "f32", "its scales are in a tiled layout")
    y = call("scaled_matmul", a, b, *scales, dtype="f32" if bias is not None else op.dtype)
    return y if bias is None else y + wide(bias)


@rule("scaled_dot_product_attention")
def attention(
    op: Op,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    dropout: float,
    causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> Value:
    refuse_if(dropout, "dropout is random")
    masks = [] if mask is None else [mask]
    return call(
        "attention", q * 0 if scale == 0 else q, k, v, *masks, causal=causal, scale=scale or 0
    )


def affine(x: Value, shape: list[int], gamma: Value | None, beta: Value | None) -> list[Value]:
    dtype = x.dtype if gamma is None else gamma.dtype
    return [
        full(1, dtype, shape) if gamma is None else gamma,
        full(0, dtype, shape) if beta is None else beta,
    ]


def with_statistics(op: Op, results: list[Value], epsilon: float) -> Results:
    """The `native_` ops also give the mean, and one over the deviation."""
    y, mean, variance = results
    return [y, mean, call("rsqrt", variance + epsilon)] if len(op.outs) == 3 else y


@rule("layer_norm native_layer_norm")
def layer_norm(
    op: Op, x: Value, shape: list[int], gamma: Any, beta: Any, epsilon: float, *_: object
) -> Results:
    axis = -len(shape)
    operands = affine(x, shape, gamma, beta)
    if op.args[0].device.type == "cpu" and operands[0].dtype == x.dtype:
        # There the statistics have the dtype of x, and elsewhere f32.
        for statistic in op.outs[1:]:
            statistic.data = statistic.to(op.outs[0].dtype)
    results = call_all("layer_norm", x, *operands, axis=axis, parameter_axis=axis, epsilon=epsilon)
    return with_statistics(op, results, epsilon)


@rule("rms_norm")
def rms_norm(op: Op, x: Value, shape: list[int], gamma: Any, epsilon: float | None) -> Value:
    if epsilon is None:
        epsilon = torch.finfo(torch.float64 if x.dtype == "f64" else torch.float32).eps
    return call("rms_norm", x, affine(x, shape, gamma, None)[0], axis=-len(shape), epsilon=epsilon)


@rule("native_group_norm")
def group_norm(op: Op, x: Value, gamma: Any, beta: Any, *args: Any) -> Results:
    *_, groups, epsilon = args
    operands = affine(x, [x.shape[1]], gamma, beta)
    results = call_all("group_norm", x, *operands, groups=groups, epsilon=epsilon)
    return with_statistics(op, results, epsilon)


@rule("batch_norm")
def batch_norm(op: Op, x: Value, gamma: Any, beta: Any, *args: Any) -> Value:
    running_mean, running_variance, training, momentum, epsilon = args[:5]
    if 0 in x.shape:
        return x
    operands = affine(x, [x.shape[1]], gamma, beta)
    if not training:
        statistics = map(op.tracer.detached, (running_mean, running_variance))
        return call("batch_norm_inference", x, *operands, *statistics, epsilon=epsilon)
    y, mean, variance = call_all("batch_norm", x, *operands, epsilon=epsilon)
    count = math.prod(x.shape) // max(x.shape[1], 1)
    news = mean, variance * (count / max(count - 1, 1))
    for tensor, old, new in zip(op.args[3:5], args[:2], news, strict=True):
        if tensor is not None:
            blend = old.cast(new.dtype) * (1 - momentum) + new * momentum
            op.tracer.write(tensor, op.tracer.detached(blend))
    return y


@rule("cross_entropy_loss")
def cross_entropy(
    op: Op, x: Value, labels: Value, weight: Any, reduction: int, ignored: int, smoothing: float
) -> Any:
    if weight is not None or smoothing or labels.shape == x.shape:
        return NotImplemented
    logits = moved(x, [1], x.rank - 1) if x.rank > 1 else x
    op.indexes(op.args[1], logits.shape[-1])
    labels = labels.reshape(logits.shape[:-1])
    losses = call("cross_entropy", logits, labels, ignore_index=ignored)
    if reduction == 0:
        return losses
    axes = list(range(losses.rank))
    total = call("sum", wide(losses), axes=axes)
    counted = call("not_equal", labels, ignored).cast(total.dtype)
    return total / call("sum", counted, axes=axes) if reduction == 1 else total


def norm(x: Value, p: float) -> Value:
    """Along the last axis."""
    if p in (0, math.inf):
        terms = call("abs", x) if p else call("not_equal", x, 0).cast(x.dtype)
        return call("max" if p else "sum", terms)
    if p == 2:
        return call("sqrt", call("sum", x * x))
    total = call("sum", call("abs", x) if p == 1 else call("pow", call("abs", x), p))
    return total if p == 1 else call("pow", total, 1 / p)


@rule("_cdist_forward", whole=True)
def cdist(op: Op, a: Value, b: Value, p: float, _: object) -> Value:
    if 0 in a.shape:
        return full(0, op.dtype, op.shape)
    rows = a.reshape([*a.shape[:-1], 1, a.shape[-1]])
    return norm(rows - b.reshape([*b.shape[:-2], 1, *b.shape[-2:]]), p)


@rule("_pdist_forward", whole=True)
def pdist(op: Op, x: Value, p: float) -> Value:
    if 0 in x.shape:
        return full(0, op.dtype, op.shape)
    first, second = map(constant, torch.triu_indices(x.shape[0], x.shape[0], 1))
    return norm(call("gather", x, first) - call("gather", x, second), p)
