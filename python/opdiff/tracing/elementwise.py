"""Rules for elementwise ops, and for those that make a tensor of nothing."""

import math
from typing import Any

import torch

from .. import _core
from .._arrays import dtype_name
from .._core import Value
from .rules import Op, refuse_if, rule
from .tensor import constant
from .values import NARROW, Operand, as_value, call, full, is_float, narrowed, select, wide

RENAMED = {
    "hardswish": "hard_swish",
    "hardsigmoid": "hard_sigmoid",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "fmod": "truncate_mod",
    "bitwise_left_shift": "shift_left",
    "__lshift__": "shift_left",
    "bitwise_right_shift": "shift_right",
    "__rshift__": "shift_right",
}
ON_BOOL = {
    "add": "maximum",
    "mul": "minimum",
    "bitwise_and": "minimum",
    "bitwise_or": "maximum",
    "bitwise_xor": "not_equal",
    "bitwise_not": "logical_not",
}


def named(op: Op) -> str:
    name = RENAMED.get(op.name, op.name)
    return ON_BOOL.get(name, name) if op.dtype == "bool" else name


def stored(x: Operand, dtype: str) -> Value:
    if isinstance(x, Value):
        return x.cast(dtype)
    refuse_if(isinstance(x, complex), "it has a complex number")
    refuse_if(dtype in ("i64", "u64") and abs(x) >= 2**53, "an integer is past 2^53")
    return _core.number(float(x % 256 if dtype == "u8" else x), dtype)


def promoted(dtype: str, *operands: Operand) -> list[Value]:
    """Beside a 16-bit tensor, kernels differ in whether they round a scalar to 16 bits."""

    def is_loose(x: Operand) -> bool:
        if isinstance(x, Value):
            return x.rank == 0 and x.dtype != dtype
        held = torch.tensor(x, dtype=torch.float16 if dtype == "f16" else torch.bfloat16)
        return bool(held.item() != x)

    if dtype not in NARROW or not any(map(is_loose, operands)):
        return [stored(x, dtype) for x in operands]
    return [
        call("either", stored(x, "f32"), wide(stored(x, dtype)))
        if is_loose(x)
        else wide(stored(x, dtype))
        for x in operands
    ]


def common_dtype(op: Op) -> str:
    first, second = (x.node.meta if isinstance(x, torch.Tensor) else x for x in op.args[:2])
    return dtype_name(torch.result_type(first, second))


def truncated(x: Value) -> Value:
    return select(x < 0, call("ceil", x), call("floor", x))


@rule("abs neg exp expm1 log log1p sqrt rsqrt reciprocal erf sin cos tan asin acos atan")
@rule("sinh cosh tanh asinh acosh atanh relu sigmoid silu mish selu hardswish hardsigmoid")
@rule("bitwise_not")
def unary(op: Op, x: Value) -> Value:
    return call(named(op), x.cast(op.dtype))


@rule("floor ceil round trunc")
def rounding(op: Op, x: Value, decimals: int = 0) -> Value:
    if not is_float(x):
        return x
    if decimals:
        return call("round", wide(x) * 10.0**decimals) / 10.0**decimals
    return truncated(x) if op.name == "trunc" else call(op.name, x)


@rule("sign sgn", whole=True)
def sign(op: Op, x: Value) -> Value:
    return x if x.dtype == "bool" else (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


@rule("signbit")
def signbit(op: Op, x: Value) -> Value:
    return call("logical_or", x < 0, 1 / wide(x) < 0) if is_float(x) else x < 0


@rule("isnan")
def isnan(op: Op, x: Value) -> Value:
    return call("not_equal", x, x)


@rule("log2 log10", whole=True)
def logarithm(op: Op, x: Value) -> Value:
    return call("log", wide(x.cast(op.dtype))) / math.log(int(op.name[3:]))


@rule("exp2")
def exp2(op: Op, x: Value) -> Value:
    return call("pow", 2, x.cast(op.dtype))


@rule("gelu")
def gelu(op: Op, x: Value, approximate: str) -> Value:
    return call("gelu_tanh" if approximate == "tanh" else "gelu", x)


@rule("leaky_relu")
def leaky_relu(op: Op, x: Value, slope: float) -> Value:
    return call("leaky_relu", x, alpha=slope)


@rule("elu")
def elu(op: Op, x: Value, alpha: float, scale: float, input_scale: float) -> Any:
    if input_scale != 1:
        return NotImplemented
    return call("elu", x, alpha=alpha) if scale == 1 else call("selu", x, alpha=alpha, scale=scale)


@rule("softplus")
def softplus(op: Op, x: Value, beta: float, threshold: float) -> Value:
    scaled = wide(x) if beta == 1 else wide(x) * beta
    y = call("softplus", scaled)
    return select(scaled > threshold, wide(x), y if beta == 1 else y / beta)


@rule("log_sigmoid", whole=True)
def log_sigmoid(op: Op, x: Value) -> Value:
    return -call("softplus", -x)


@rule("glu")
def glu(op: Op, x: Value, dim: int) -> Value:
    half = x.shape[dim] // 2
    up, gate = (narrowed(x, dim, start, half) for start in (0, half))
    return call("glu", gate, up, activation="sigmoid")


@rule("clamp hardtanh clamp_min")
def clamp(op: Op, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    x = x.cast(op.dtype)
    for name, bound in (("maximum", low), ("minimum", high)):
        if bound is not None:
            x = call(name, x, stored(bound, op.dtype))
    return x


@rule("clamp_max")
def clamp_max(op: Op, x: Value, high: Operand) -> Any:
    return clamp(op, x, None, high)


@rule("mul maximum minimum atan2 fmod bitwise_and bitwise_or bitwise_xor")
@rule("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__")
def binary(op: Op, x: Operand, y: Operand) -> Value:
    return call(named(op), *promoted(op.dtype, x, y))


@rule("add sub rsub")
def add(op: Op, x: Operand, y: Operand, alpha: float = 1) -> Value:
    name = "sub" if op.name == "rsub" else named(op)
    if op.name == "rsub":
        x, y = y, x
    if alpha == 1:
        return call(name, *promoted(op.dtype, x, y))
    first, second, factor = map(wide, promoted(op.dtype, x, y, alpha))
    product = call("minimum" if op.dtype == "bool" else "mul", second, factor)
    # Some kernels round the product to 16 bits, and others do not.
    return call(name, first, wide(product.cast(op.dtype)))


def crosses_zero(rest: Value, y: Value) -> Value:
    return call("logical_and", call("not_equal", rest, 0), call("not_equal", rest < 0, y < 0))


@rule("div floor_divide")
def div(op: Op, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    a, b = promoted(op.dtype, x, y)
    mode = "floor" if op.name == "floor_divide" else rounding_mode
    if is_float(a) and mode:
        quotient = wide((a / b).cast(op.dtype))
        return truncated(quotient) if mode == "trunc" else call("floor", quotient)
    if mode == "floor":
        return a / b - crosses_zero(call("truncate_mod", a, b), b).cast(a.dtype)
    return a / b


@rule("remainder", whole=True)
def remainder(op: Op, x: Operand, y: Operand) -> Value:
    a, b = map(wide, promoted(op.dtype, x, y))
    rest = call("truncate_mod", a, b)
    return select(crosses_zero(rest, b), rest + b, rest)


@rule("pow")
def power(op: Op, x: Operand, y: Operand) -> Value:
    if isinstance(x, Value) and not isinstance(y, Value):
        base = wide(x.cast(op.dtype))
        if y in (0.5, -0.5):
            return call("sqrt" if y > 0 else "rsqrt", base)
        if y in (1, 2) or (not is_float(base) and 0 <= y <= 64):
            result = base if y else full(1, base.dtype, base.shape)
            for _ in range(1, int(y)):
                result = result * base
            return result
    return call("pow", *promoted(op.dtype, x, y))


@rule("eq ne lt le gt ge")
def compare(op: Op, x: Operand, y: Operand) -> Value:
    dtype = common_dtype(op)
    return call(RENAMED[op.name], stored(x, dtype), stored(y, dtype))


@rule("logical_and logical_or logical_xor logical_not")
def logical(op: Op, *operands: Value) -> Value:
    return call(op.name, *(x.cast("bool") for x in operands))


@rule("where")
def where(op: Op, condition: Value, x: Operand, y: Operand) -> Value:
    return select(condition.cast("bool"), stored(x, op.dtype), stored(y, op.dtype))


@rule("masked_fill")
def masked_fill(op: Op, x: Value, mask: Value, filler: Operand) -> Value:
    return select(mask, stored(filler, op.dtype), x)


@rule("_to_copy clone")
def copied(op: Op, x: Value, **_: object) -> Value:
    op.tracer.widens |= op.dtype == "f64" and x.dtype in (*NARROW, "f32")
    return x


@rule("copy")
def copy(op: Op, _: Value, source: Operand, *rest: object) -> Value:
    return stored(source, op.dtype)


@rule("zeros zeros_like new_zeros zero ones ones_like new_ones")
def zeros(op: Op, *_: object, **options: object) -> Value:
    return as_value("ones" in op.name, op.dtype)


@rule("full full_like new_full fill scalar_tensor")
def filled(op: Op, *args: Any, **_: object) -> Value:
    return stored(args[-1], op.dtype)


@rule("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
def empty(op: Op, *_: object, **options: object) -> Value:
    """An integer divided by 0 may be anything, so what depends on this cannot pass."""
    return as_value(0, "i32") / 0


@rule("arange")
def arange(op: Op, *ends: float, **_: object) -> Value:
    start, step = ends[0] if len(ends) > 1 else 0, ends[2] if len(ends) > 2 else 1
    if float(start).is_integer() and float(step).is_integer():
        return constant(torch.arange(op.shape[0]) * int(step) + int(start))
    steps = wide(constant(torch.arange(op.shape[0])).cast("f64" if op.dtype == "f64" else "f32"))
    # Kernels keep the ends in f64, or round them first.
    return call(
        "either", steps * step + start, (steps.cast("f64") * step + start).cast(steps.dtype)
    )


@rule("linspace logspace")
def linspace(
    op: Op, start: Operand, end: Operand, count: int, base: float = 0, **_: object
) -> Value:
    dtype = "f32" if op.dtype in (*NARROW, "f32") else "f64"
    first, last = (stored(x, "f64").cast(dtype) for x in (start, end))
    if not _core.is_float(op.dtype):
        first, last = (x.cast(op.dtype).cast(dtype) for x in (first, last))
    step = (last - first) / max(count - 1, 1)
    # Each half counts from its own end.
    places = constant(torch.arange(count)).cast(dtype)
    is_early = places < max(count // 2, 1)
    y = select(is_early, first + step * places, last - step * (count - 1 - places))
    return y if op.name == "linspace" else call("pow", base, y)


@rule("fmax fmin")
def fmax(op: Op, x: Value, y: Value) -> Value:
    x, y = x.cast(op.dtype), y.cast(op.dtype)
    best = call(op.name[1:] + "imum", x, y)
    return select(call("not_equal", x, x), y, select(call("not_equal", y, y), x, best))
