"""Calls a user's kernel on the buffers of a trial."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from . import _core
from ._arrays import Array, dtype_name, is_torch, with_arrays
from ._reference import Imported, Mismatch, checked_copy

Buffer = tuple[Any, _core.Layout]
"""Bytes on the host, guards included, and where a tensor's elements lie in them."""


class Library(ABC):
    """Makes arrays of the examples' kind. Each input keeps its address from trial to trial."""

    @abstractmethod
    def takes(self, layout: _core.Layout) -> bool: ...

    @abstractmethod
    def load(self, place: int, buffer: Buffer, like: Array) -> Array:
        """A view of a copy of the buffer."""

    @abstractmethod
    def unload(self, place: int, buffer: Buffer) -> None:
        """Copies it back, with whatever the kernel has done to it."""

    @abstractmethod
    def run(self, call: "Call", arrays: list[Array], upstream: list[Buffer]) -> list[Array]:
        """Each of the graph's outputs."""


def poison_bits(dtype: object) -> int | None:
    try:
        return int.from_bytes(_core.poison(dtype_name(dtype)).bytes(), "little", signed=True)
    except _core.Error:
        return None


@contextmanager
def poisoned_numpy() -> Iterator[None]:
    def poisoning(make: Callable[..., Array]) -> Callable[..., Array]:
        def poisoned(*args: Any, **kwargs: Any) -> Array:
            array = make(*args, **kwargs)
            if (bits := poison_bits(array.dtype)) is not None:
                array.view(f"i{array.itemsize}")[...] = bits
            return array

        return poisoned

    with mock.patch.multiple(np, empty=poisoning(np.empty), empty_like=poisoning(np.empty_like)):
        yield


class NumPy(Library):
    def __init__(self) -> None:
        self.arenas: dict[tuple[int, int], Array] = {}

    def takes(self, layout: _core.Layout) -> bool:
        return True

    def load(self, place: int, buffer: Buffer, like: Array) -> Array:
        memory, layout = buffer
        arena = self.arenas.setdefault((place, len(memory)), np.empty_like(memory))
        arena[...] = memory
        dtype = np.asarray(like).dtype.newbyteorder("=")
        strides = [stride * dtype.itemsize for stride in layout.strides]
        return np.ndarray(layout.shape, dtype, arena, layout.offset * dtype.itemsize, strides)

    def unload(self, place: int, buffer: Buffer) -> None:
        buffer[0][...] = self.arenas[place, len(buffer[0])]

    def run(self, call: "Call", arrays: list[Array], upstream: list[Buffer]) -> list[Array]:
        with poisoned_numpy():
            return call.forward(arrays)


def raised_text(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(__file__).parent not in Path(frame.filename).parents]
    place = f", at {own[-1].filename}:{own[-1].lineno}" if own else ""
    return f"The kernel raised {type(error).__name__}{place}: {error}"


@dataclass
class Call:
    """What the executor calls in one trial."""

    kernel: Callable[..., Any]
    examples: tuple[Any, ...]
    likes: Sequence[Array]
    """The arrays among the examples."""
    library: Library
    imported: Imported
    graph: _core.Graph
    """That of `imported`, perhaps with gradients."""
    differentiated: list[int] = field(default_factory=list)
    """The arrays whose gradients are outputs."""
    parameters: dict[str, Array] = field(default_factory=dict)
    """The kernel's own tensors, whose gradients follow those."""
    raised: BaseException | None = None
    has_returned: bool = False

    def forward(self, arrays: list[Array]) -> list[Array]:
        # Where the reference overwrites an input, so must the kernel, and that is an output.
        # Autograd forbids that of a leaf.
        written = self.imported.written
        given = [
            x.clone() if i in written and i in self.differentiated else x
            for i, x in enumerate(arrays)
        ]
        result = self.kernel(*with_arrays(self.examples, given))
        return self.imported.pick(result) + [given[i] for i in written]

    def output_names(self) -> list[str]:
        inputs = self.imported.input_names
        differentiated = [*(inputs[i] for i in self.differentiated), *self.parameters]
        written = [inputs[i] for i in self.imported.written]
        return self.imported.output_names + written + [f"{name}.grad" for name in differentiated]

    def __call__(self, inputs: list[Buffer], outputs: list[Buffer]) -> str | None:
        if self.raised is not None:
            return raised_text(self.raised)
        places = {name: i for i, (name, _) in enumerate(self.graph.inputs)}
        buffers = [inputs[places[name]] for name in self.imported.input_names]
        arrays = list(map(self.library.load, range(len(buffers)), buffers, self.likes))
        before = {
            i: arrays[i].clone() if is_torch(arrays[i]) else arrays[i].copy()
            for i in self.imported.written
        }
        try:
            results = self.library.run(self, arrays, inputs[len(self.imported.graph.inputs) :])
            tensors = list(map(checked_copy, results, self.output_names(), self.graph.outputs))
        except Mismatch as mismatch:
            return str(mismatch)
        except BaseException as error:
            self.raised = error
            return raised_text(error)
        self.has_returned = True
        # Then the executor sees just what the kernel wrote around them.
        for i, values in before.items():
            (arrays[i].detach() if is_torch(values) else arrays[i])[...] = values
        for place, buffer in enumerate(buffers):
            self.library.unload(place, buffer)
        for tensor, (memory, layout) in zip(tensors, outputs, strict=True):
            if data := tensor.bytes():
                start = layout.offset * len(data) // int(np.prod(layout.shape))
                memory[start : start + len(data)] = np.frombuffer(data, np.uint8)
        return None


def resampled(x: _core.Tensor, shape: Sequence[int], limit: int | None, seed: int) -> _core.Tensor:
    """The elements of `x`, repeated to fill `shape`. Indices are shuffled, below `limit`."""
    width = len(_core.poison(x.dtype).bytes())
    bits = np.frombuffer(x.bytes(), f"i{width}")
    if limit is not None:
        bits = np.random.default_rng(seed).permutation(bits).astype(np.int64)
        bits = np.where(bits < limit, bits, bits % max(limit, 1)).astype(f"i{width}")
    return _core.copy_of(np.resize(bits, shape), x.dtype)
