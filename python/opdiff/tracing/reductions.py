"""Rules for reductions, scans and sorting."""

import math
from collections.abc import Sequence
from typing import Any

from .._core import Value
from .rules import Op, Results, refuse_if, rule
from .values import axes_of, call, call_all, full, with_axis

Dim = int | Sequence[int] | None


@rule("sum mean prod amax amin logsumexp")
def reduce(op: Op, x: Value, dim: Dim = None, *_: object, **options: object) -> Value:
    name = {"amax": "max", "amin": "min"}.get(op.name, op.name)
    if op.dtype == "bool":
        name = {"sum": "max", "prod": "min"}.get(name, name)
    return call(name, x.cast(op.dtype), axes=axes_of(x, dim))


@rule("any all")
def any_or_all(op: Op, x: Value, dim: Dim = None, *_: object) -> Value:
    axes = [] if dim == [] else axes_of(x, dim)
    return call("max" if op.name == "any" else "min", x.cast("bool"), axes=axes)


@rule("argmax argmin")
def arg_extremum(op: Op, x: Value, dim: int | None, *_: object) -> Value:
    return call(op.name, x.reshape([-1]) if dim is None else with_axis(x), axis=dim or 0)


@rule("max min")
def extremum(op: Op, x: Value, dim: Any = None, *_: object) -> Any:
    if isinstance(dim, Value):
        return NotImplemented
    value = call(op.name, x, axes=axes_of(x, dim))
    return value if dim is None else [value, call("arg" + op.name, with_axis(x), axis=dim)]


@rule("var std var_mean std_mean", whole=True)
def variance(op: Op, x: Value, *args: Any, correction: float | None = None, **_: object) -> Any:
    if op.func._overloadname != "correction":
        return NotImplemented
    axes = axes_of(x, args[0])
    count = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    mean = call("mean", x, axes=axes, keep_dims=True)
    spread = call("sum", (x - mean) * (x - mean), axes=axes) / max(count, 0)
    if op.name.startswith("std"):
        spread = call("sqrt", spread)
    return [spread, mean] if op.name.endswith("mean") else spread


@rule("cumsum cumprod softmax log_softmax _softmax _log_softmax _safe_softmax")
def along_axis(op: Op, x: Value, dim: int, *_: object, **options: object) -> Value:
    name = op.name.removeprefix("_safe").removeprefix("_")
    if 0 in x.shape:
        return full(0, op.dtype, x.shape)
    return call(name, with_axis(x.cast(op.dtype)), axis=dim)


@rule("sort")
def sort(op: Op, x: Value, dim: int, descending: bool, stable: bool | None = None) -> Results:
    return call_all("sort", with_axis(x), axis=dim, descending=descending, stable=bool(stable))


@rule("topk")
def topk(op: Op, x: Value, k: int, dim: int, largest: bool, is_sorted: bool) -> Results:
    refuse_if(not is_sorted and k > 1, "with sorted=False, its results have no set order")
    return call_all("topk", with_axis(x), k=k, axis=dim, descending=largest)
