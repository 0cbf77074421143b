"""The table of rules, each of which gives an ATen op in our own ops.

A rule gets the call, and then the op's arguments with values in the place of tensors. Its results
are cast and reshaped to what PyTorch gives. `NotImplemented` leaves the op to PyTorch's own split.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from .._arrays import dtype_name
from .._core import Value
from .tensor import Traced

if TYPE_CHECKING:
    from .tracer import Tracer


@dataclass
class Op:
    """One call of an ATen op."""

    tracer: "Tracer"
    func: Any
    args: list[Any]
    """With traced tensors, and all defaults."""
    kwargs: dict[str, Any]
    outs: list[torch.Tensor]
    """The results, with no data."""

    @property
    def name(self) -> str:
        return str(self.func.overloadpacket.__name__)

    @property
    def dtype(self) -> str:
        return dtype_name(self.outs[0].dtype)

    @property
    def shape(self) -> list[int]:
        return list(self.outs[0].shape)

    def indexes(self, indices: Traced, size: int) -> None:
        """Notes that the inputs behind `indices` must stay below `size`."""
        limits = self.tracer.limits
        for place in indices.node.storage.sources:
            limits[place] = min(limits.get(place, size), size)


Function = Callable[..., Any]


@dataclass
class Rule:
    function: Function
    is_whole: bool


RULES: dict[str, Rule] = {}


class Refused(Exception):
    """A rule's reason why this call cannot be imported."""


def rule(names: str, *, whole: bool = False) -> Callable[[Function], Function]:
    """With `whole`, the steps are one composite, and 16-bit floats arrive as f32."""

    def register(function: Function) -> Function:
        for name in names.split():
            RULES[name] = Rule(function, whole)
        return function

    return register


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise Refused(reason)


Results = Value | list[Value]
