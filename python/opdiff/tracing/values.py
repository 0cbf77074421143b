"""What rules are written with."""

from collections.abc import Sequence

from .. import _core
from .._core import Value

Operand = Value | float
NARROW = ("f16", "bf16")


def call_all(op: str, *operands: Value, **attributes: object) -> list[Value]:
    given = {name: int(a) if isinstance(a, bool) else a for name, a in attributes.items()}
    return _core.call(op, operands, given)


def call(op: str, *operands: Operand, **attributes: object) -> Value:
    """The op's first result. A number takes the dtype of the last value."""
    dtype = [x.dtype for x in operands if isinstance(x, Value)][-1]
    return call_all(op, *(as_value(x, dtype) for x in operands), **attributes)[0]


def as_value(x: Operand, dtype: str) -> Value:
    return x if isinstance(x, Value) else _core.number(float(x), dtype)


def full(value: float, dtype: str, shape: Sequence[int]) -> Value:
    return _core.number(float(value), dtype).broadcast(shape)


def select(condition: Value, x: Operand, y: Operand) -> Value:
    return call("select", condition, x, y)


def is_float(x: Value) -> bool:
    return _core.is_float(x.dtype)


def wide(x: Value) -> Value:
    """In the dtype that PyTorch computes it in."""
    return x.cast("f32") if x.dtype in NARROW else x


def axes_of(x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """No axis means all, and a scalar has an axis 0."""
    if isinstance(dim, int):
        dim = [dim]
    return [axis % x.rank for axis in dim] if dim and x.rank else list(range(x.rank))


def with_axis(x: Value) -> Value:
    return x if x.rank else x.reshape([1])


def along(x: Value, axis: int, rank: int) -> Value:
    """A vector that lies along `axis`."""
    return x.reshape([*x.shape, *[1] * (rank - axis - 1)])


def moved(x: Value, axes: Sequence[int], to: int = 0) -> Value:
    """With `axes` side by side, starting at `to`."""
    others = [axis for axis in range(x.rank) if axis not in axes]
    return x.transpose([*others[:to], *axes, *others[to:]])


def narrowed(x: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    if count == x.shape[axis]:
        return x
    starts, sizes, steps = [0] * x.rank, x.shape, [1] * x.rank
    starts[axis], sizes[axis], steps[axis] = start, count, step if count > 1 else 1
    return call("slice", x, start=starts, size=sizes, step=steps)
