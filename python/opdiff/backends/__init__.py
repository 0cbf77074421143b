"""Backends that are written in Python. See docs/runtimes.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

__all__ = ["Argument", "Backend", "Declined", "Node", "Program", "Run", "Unavailable"]

Run = Callable[[Sequence[Any]], object]
"""Computes a program. It gets the buffers, as NumPy arrays of bytes."""


class Declined(Exception):
    """Why `compile` does not take a program."""


class Unavailable(Exception):
    """Why this machine cannot run a backend."""


@dataclass(frozen=True)
class Node:
    op: str
    inputs: list[int]
    outputs: list[int]
    """Values are numbered, and the program's inputs come first."""
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Argument:
    """Where an input or an output lies. Strides and offset count elements."""

    value: int
    dtype: str
    shape: list[int]
    buffer: int
    strides: list[int]
    offset: int

    def numpy(self, buffers: Sequence[Any]) -> Any:
        """A view, for the dtypes that NumPy has."""
        name = self.dtype
        dtype = np.dtype(name if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")
        strides = [stride * dtype.itemsize for stride in self.strides]
        return np.ndarray(
            self.shape, dtype, buffers[self.buffer], self.offset * dtype.itemsize, strides
        )


@dataclass(frozen=True)
class Gradients:
    """The same program for automatic differentiation: the nodes that the first outputs need."""

    forward: int
    """How many outputs are no gradients."""
    wanted: list[int]
    """The inputs whose gradients the other outputs are."""
    upstream: list[int]
    """The inputs that hold the gradient of each float among the first outputs."""


@dataclass(frozen=True)
class Program:
    types: list[tuple[str, list[int]]]
    """The dtype and the shape of each value."""
    nodes: list[Node]
    inputs: list[Argument]
    outputs: list[Argument]
    gradients: Gradients | None


class Backend(ABC):
    """One implementation under test. `--set NAME.KEY=VALUE` gives its constructor a keyword."""

    version = ""
    isa = ""
    library = ""
    """What does the work, for reports and known issues. `compile` may change it."""
    devices: Sequence[str] = ("host",)
    device = 0
    """The index that followed a colon in --backends. It is set after the constructor."""
    contract = "default"
    """What --contract would take."""
    is_exclusive = False
    """Whether only one process can use the device."""

    @abstractmethod
    def compile(self, program: Program) -> Run:
        """Takes the graph with its layouts just as they are, or raises `Declined`."""
