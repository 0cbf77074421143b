"""Rules for ops that take indices. Each becomes a `gather` or a `scatter_add` along one axis."""

import math
from typing import Any

import torch

from .._core import Value
from .elementwise import stored
from .rules import Op, Results, refuse_if, rule
from .tensor import Traced, constant
from .values import Operand, along, call, full, is_float, moved, narrowed, select, wide, with_axis

MOST_PAIRS = 1 << 24
"""A scatter that is no sum compares each index with each place."""


def iota(count: int) -> Value:
    return constant(torch.arange(count))


@rule("index_select")
def index_select(op: Op, x: Value, dim: int, index: Value) -> Value:
    op.indexes(op.args[2], with_axis(x).shape[dim])
    return call("gather", with_axis(x), index, axis=dim)


@rule("embedding")
def embedding(op: Op, table: Value, index: Value, padding: int, scales: bool, _: bool) -> Value:
    refuse_if(scales and op.tracer.grad, "its gradient is scaled by frequency")
    op.indexes(op.args[1], table.shape[0])
    if padding >= 0 and op.tracer.grad:
        is_padding = call("equal", along(iota(table.shape[0]), 0, 2), padding)
        table = select(is_padding, op.tracer.detached(table), table)
    return call("gather", table, index)


@rule("one_hot")
def one_hot(op: Op, index: Value, classes: int) -> Value:
    op.indexes(op.args[0], classes)
    return call("equal", index.reshape([*index.shape, 1]), iota(classes))


def flat_places(op: Op, x: Value, dim: int, index: Value) -> Value:
    """For `gather` and `scatter`: the row-major place in `x` that each index names."""
    shape, index = with_axis(x).shape, with_axis(index).cast("i64")
    op.indexes(op.args[2], shape[dim])
    if 0 in index.shape:
        return index
    strides = list(torch.empty(shape, device="meta").stride())
    step, strides[dim] = strides[dim], 0
    starts = torch.arange(math.prod(shape)).as_strided(
        [1 if axis == dim % len(shape) else n for axis, n in enumerate(index.shape)], strides
    )
    return constant(starts) + index * int(step)


@rule("gather")
def gather(op: Op, x: Value, dim: int, index: Value, **_: object) -> Value:
    return call("gather", x.reshape([-1]), flat_places(op, x, dim, index))


def scattered(x: Value, places: Value, updates: Value, how: str, with_self: bool = True) -> Value:
    """`places` [n] name rows of `x` [m, k], and `updates` are [n, k], or one for all."""
    if places.shape == [0]:
        return x
    rows = x.shape[0]
    counts = call("scatter_add", full(0, "i64", [rows]), places, full(1, "i64", places.shape))
    is_hit = along(counts > 0, 0, 2)
    if how == "set" and updates.rank == 0:
        return select(is_hit, updates, x)
    updates = updates.broadcast([places.shape[0], x.shape[1]])
    if how == "set":
        total = call("scatter_add", full(0, "i64", [rows]), places, iota(places.shape[0]))
        # Where two updates meet, either may win. A division by 0 leaves the choice open.
        return select(is_hit, call("gather", updates, total / (counts <= 1).cast("i64")), x)
    identity = {"prod": 1, "amax": -math.inf, "amin": math.inf}.get(how, 0)
    start = x if with_self else select(is_hit, identity, x)
    if how in ("sum", "mean"):
        if x.dtype == "bool":
            return call("scatter_add", start.cast("i32"), places, updates.cast("i32"))
        total = call("scatter_add", start, places, updates)
        if how == "sum":
            return total
        refuse_if(not is_float(x), "a mean of integers")
        terms = call("maximum", counts + int(with_self), 1)
        return wide(total) / wide(along(terms, 0, 2).cast(x.dtype))
    refuse_if(rows * math.prod(updates.shape) > MOST_PAIRS, "it is too large")
    meets = call("equal", along(iota(rows), 0, 3), along(places, 0, 2))
    terms = select(meets, updates, identity)
    joined = call("concat", start.reshape([rows, 1, x.shape[1]]), terms, axis=1)
    return call(how.removeprefix("a"), joined, axes=[1])


@rule("scatter scatter_add scatter_reduce")
def scatter(
    op: Op, x: Value, dim: int, index: Value, source: Operand, reduce: str = "", **options: bool
) -> Value:
    if 0 in index.shape:
        return x
    places = flat_places(op, x, dim, index)
    updates = stored(source, x.dtype)
    if updates.rank:
        updates = call("slice", updates, start=[0] * updates.rank, size=places.shape)
        updates = updates.reshape([-1, 1])
    how = {"": "sum" if op.name == "scatter_add" else "set", "add": "sum", "multiply": "prod"}
    return scattered(
        x.reshape([-1, 1]),
        places.reshape([-1]),
        updates,
        how.get(reduce, reduce),
        options.get("include_self", True),
    )


class Indexed:
    """`x[indices]`, with the indexed axes joined into the rows of a matrix."""

    def __init__(self, op: Op, x: Value, indices: list[Traced | None]) -> None:
        self.axes = [axis for axis, index in enumerate(indices) if index is not None]
        self.whole = moved(x, self.axes)
        self.rest = self.whole.shape[len(self.axes) :]
        sizes = self.whole.shape[: len(self.axes)]
        self.rows = self.whole.reshape([math.prod(sizes), math.prod(self.rest)])
        self.places = full(0, "i64", [])
        for size, index in zip(sizes, (i for i in indices if i is not None), strict=True):
            op.indexes(index, size)
            place = op.tracer.read(index).cast("i64")
            self.places = self.places * size + select(place < 0, place + size, place)
        # As in NumPy, the indices' axes stand where the indexed ones did, if those are neighbours.
        self.at = self.axes[0] if self.axes[-1] - self.axes[0] < len(self.axes) else 0


@rule("index _unsafe_index")
def index(op: Op, x: Value, _: object) -> Value:
    part = Indexed(op, x, op.args[1])
    taken = call("gather", part.rows, part.places).reshape(part.places.shape + part.rest)
    return moved(taken, range(part.places.rank), part.at)


@rule("index_put _unsafe_index_put")
def index_put(op: Op, x: Value, indices: list[Any], values: Value, accumulate: bool) -> Value:
    values = values.cast(x.dtype)
    masks = [i for i in indices if i is not None]
    if len(masks) == 1 and masks[0].dtype == "bool" and math.prod(values.shape) == 1:
        mask = masks[0].reshape(masks[0].shape + [1] * (x.rank - masks[0].rank - len(indices) + 1))
        return select(mask, x + values.reshape([]) if accumulate else values.reshape([]), x)
    part = Indexed(op, x, op.tracer.without_masks(op.args[1]))
    shape = part.rest[: part.at] + part.places.shape + part.rest[part.at :]
    count = math.prod(part.places.shape)
    if math.prod(values.shape) == 1:
        updates = values.reshape([])
    else:
        values = values.reshape(values.shape[max(values.rank - len(shape), 0) :]).broadcast(shape)
        updates = moved(values, range(part.at, part.at + part.places.rank))
        updates = updates.reshape([count, part.rows.shape[1]])
    how = "sum" if accumulate else "set"
    rows = scattered(part.rows, part.places.reshape([count]), updates, how)
    order = part.axes + [axis for axis in range(x.rank) if axis not in part.axes]
    return rows.reshape(part.whole.shape).transpose([order.index(a) for a in range(x.rank)])


@rule("index_fill index_reduce")
def index_reduce(op: Op, x: Value, dim: int, index: Value, *args: Any, **options: bool) -> Value:
    axis = dim % max(x.rank, 1)
    whole = moved(with_axis(x), [axis])
    width = math.prod(whole.shape[1:])
    op.indexes(op.args[2], whole.shape[0])
    places = index.reshape([math.prod(index.shape)]).cast("i64")
    updates, how = stored(args[0], x.dtype), "set"
    if op.name == "index_reduce":
        updates, how = moved(with_axis(updates), [axis]).reshape([*places.shape, width]), args[1]
    rows = whole.reshape([whole.shape[0], width])
    rows = scattered(rows, places, updates, how, options.get("include_self", True))
    return moved(rows.reshape(whole.shape), [0], axis)


@rule("masked_scatter")
def masked_scatter(op: Op, x: Value, mask: Value, source: Value) -> Value:
    if 0 in source.shape:
        return x
    mask = mask.broadcast(op.shape)
    places = call("maximum", call("cumsum", mask.reshape([-1]).cast("i64")) - 1, 0)
    return select(mask, call("gather", source.reshape([-1]), places.reshape(op.shape)), x)


@rule("embedding_bag _embedding_bag _embedding_bag_forward_only")
def embedding_bag(op: Op, table: Value, index: Value, offsets: Value, *args: Any) -> Results:
    scales, mode, _, weights, has_end, padding = (*args, None)[:6]
    refuse_if(scales and op.tracer.grad, "its gradient is scaled by frequency")
    op.indexes(op.args[1], table.shape[0])
    count, bags = index.shape[0], op.shape[0]
    # What is left out goes to one more bag.
    starts = along(offsets.cast("i64"), 0, 2) <= iota(count)
    bag = call("sum", starts.cast("i64"), axes=[0]) - 1
    if padding is not None and (padding >= 0 or op.name == "embedding_bag"):
        bag = select(call("equal", index, padding % table.shape[0]), bags, bag)
    rows = wide(call("gather", table, index))
    rows = rows if weights is None else rows * wide(along(weights, 0, 2))
    empty = full(0, rows.dtype, [bags + 1, table.shape[1]])
    y = narrowed(scattered(empty, bag, rows, ("sum", "mean", "amax")[mode], False), 0, 0, bags)
    # Its other results differ from device to device, and serve only its backward pass.
    return [y, *(full(0, "i64", other.shape) for other in op.outs[1:])]
