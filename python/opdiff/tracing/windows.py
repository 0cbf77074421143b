"""Rules for convolutions, pools and resampling."""

import math
from typing import Any

import torch

from .._core import Value
from .rules import Op, Results, refuse_if, rule
from .tensor import constant
from .values import along, call, call_all, full, wide


def per_axis(numbers: int | list[int], count: int) -> list[int]:
    numbers = [numbers] if isinstance(numbers, int) else list(numbers)
    return numbers * count if len(numbers) == 1 else numbers


def rank_in(name: str) -> int:
    return next(count for count in (1, 2, 3) if f"{count}d" in name)


def batched(x: Value, count: int) -> Value:
    return x.reshape([1, *x.shape]) if x.rank == count + 1 else x


def sliding(count: int, *args: Any) -> dict[str, object]:
    """From the arguments of `convolution`, after the bias."""
    stride, padding, dilation = (per_axis(numbers, count) for numbers in args[:3])
    return {"stride": stride, "padding": padding * 2, "dilation": dilation, "groups": args[5]}


@rule("convolution _convolution")
def convolution(op: Op, x: Value, weights: Value, bias: Value | None, *args: Any) -> Value:
    count = weights.rank - 2
    options, is_transposed = sliding(count, *args), args[3]
    if is_transposed:
        options["output_padding"] = per_axis(args[4], count)
    y = call(f"conv{'_transpose' * is_transposed}{count}d", x, weights, **options)
    return y if bias is None else y + along(bias, 1, y.rank)


@rule("convolution_backward")
def convolution_backward(
    op: Op, dy: Value, x: Value, weights: Value, _: Any, *args: Any
) -> Results:
    count = weights.rank - 2
    name, options, is_transposed = f"conv{count}d", sliding(count, *args), args[3]
    if is_transposed:
        dx = call(name, dy, weights, **options)
    else:
        dx = call(name + "_grad_data", dy, weights, image=x.shape[2:], **options)
    pair = (dy, x) if is_transposed else (x, dy)
    dw = call(name + "_grad_weights", *pair, kernel=weights.shape[2:], **options)
    gradients = [dx, dw, call("sum", dy, axes=[0, *range(2, dy.rank)])]
    wanted = [gradient for gradient, is_wanted in zip(gradients, args[6], strict=True) if is_wanted]
    refuse_if(len(wanted) != len(op.outs), "some of its results are not defined")
    return wanted


def window(op: Op, kernel: Any, stride: Any, padding: Any, ceil_mode: bool) -> dict[str, object]:
    count = rank_in(op.name)
    return {
        "kernel": per_axis(kernel, count),
        "stride": per_axis(stride or kernel, count),
        "padding": per_axis(padding, count) * 2,
        "ceil_mode": ceil_mode,
    }


@rule("max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices")
def max_pool(
    op: Op, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Results:
    count = rank_in(op.name)
    return call_all(
        op.name.replace(f"{count}d", ""),
        batched(x, count),
        dilation=per_axis(dilation, count),
        **window(op, kernel, stride, padding, ceil_mode),
    )


@rule("avg_pool2d avg_pool3d")
def avg_pool(op: Op, x: Value, *args: Any) -> Value:
    *slides, counts_padding, divisor = args
    x, options = batched(x, rank_in(op.name)), window(op, *slides)
    if divisor is None:
        return call("avg_pool", x, count_padding=counts_padding, **options)
    # PyTorch's own pool of ones says how many elements each window has.
    ones = torch.ones(op.args[0].shape[-rank_in(op.name) :], dtype=torch.float64)[None]
    shares = constant(op.func(ones, *args)).cast(wide(x).dtype)
    return call("avg_pool", wide(x), **options) * shares


@rule("avg_pool2d_backward avg_pool3d_backward")
def avg_pool_backward(op: Op, dy: Value, x: Value, *args: Any) -> Value:
    *slides, counts_padding, divisor = args
    refuse_if(divisor is not None, "it has a divisor of its own")
    count = rank_in(op.name)
    options = window(op, *slides) | {"image": x.shape[-count:], "count_padding": counts_padding}
    return call("avg_pool_grad", batched(dy, count), **options)


@rule("max_pool2d_with_indices_backward max_pool3d_with_indices_backward")
def max_pool_backward(op: Op, dy: Value, x: Value, *args: Any) -> Value:
    count = rank_in(op.name)
    plane = math.prod(x.shape[-count:])
    starts = torch.arange(0, math.prod(x.shape), plane).view(*x.shape[:-count], *[1] * count)
    places = args[-1] + constant(starts)
    return call("scatter_add", full(0, dy.dtype, [math.prod(x.shape)]), places, dy)


@rule("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward")
def adaptive_pool_backward(op: Op, dy: Value, x: Value) -> Value:
    count = rank_in(op.name)
    image, size = x.shape[-count:], dy.shape[-count:]
    return call("adaptive_avg_pool_grad", batched(dy, count), image=image, size=size)


@rule("_adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_pool(op: Op, x: Value, _: object) -> Results:
    count = rank_in(op.name)
    name = "adaptive_avg_pool" if "avg" in op.name else "adaptive_max_pool_with_indices"
    return call_all(name, batched(x, count), size=op.shape[-count:])


@rule("upsample_nearest1d upsample_nearest2d upsample_nearest3d")
@rule("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d")
@rule("upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d")
@rule("_upsample_bilinear2d_aa _upsample_bicubic2d_aa")
def upsample(op: Op, x: Value, sizes: list[int], *args: Any) -> Any:
    if op.func._overloadname == "vec":
        return NotImplemented
    count = rank_in(op.name)
    mode = next(mode for mode in ("nearest", "linear", "cubic") if mode in op.name)
    options: dict[str, object] = {"mode": mode}
    scales = [scale or 0 for scale in args[-count:]]
    if mode == "nearest" and "exact" not in op.name:
        options |= {"coordinates": "asymmetric", "rounding": "floor"}
    if mode != "nearest" and args[0]:
        options["coordinates"], scales = "align_corners", [0] * count
    if op.name.endswith("_aa"):
        options |= {"antialias": True, "exclude_outside": True, "cubic_a": -0.5}
        if args[0]:
            # It takes the ratio of aligned corners, and still counts from the pixels' centres.
            pairs = zip(x.shape[2:], sizes, strict=True)
            scales = [(new - 1) / max(old - 1, 1) for old, new in pairs]
            refuse_if(0 in scales, "it aligns the corners of one pixel")
            options["coordinates"] = "half_pixel"
    if len(set(scales)) == 1:
        return call("resize", x, size=sizes, scale=scales[0], **options)
    x = wide(x)
    for axis, size, scale in zip(range(-count, 0), sizes, scales, strict=True):
        x = call("resize", x, axes=[axis], size=[size], scale=scale, **options)
    return x


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sample(op: Op, x: Value, grid: Value, mode: int, padding: int, aligned: bool) -> Value:
    return call(
        "grid_sample",
        x,
        grid,
        mode=("linear", "nearest", "cubic")[mode],
        padding=("zeros", "border", "reflection")[padding],
        align_corners=aligned,
    )
