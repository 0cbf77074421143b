"""From a reference of any kind to a graph."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

from . import _core
from ._arrays import Array, Path, arrays_in, copy_of, is_array, leaves, path_text, type_text
from ._reader import read_graph

Reference = Callable[..., Any] | str | os.PathLike[str]
ContractName = str | os.PathLike[str] | None


class Unsupported(Exception):
    """The reference cannot be imported. `missing` lists all that stands in the way."""

    def __init__(self, missing: Sequence[str]) -> None:
        super().__init__(list(missing))
        self.missing = list(missing)

    def __str__(self) -> str:
        return "\n  ".join(["opdiff cannot import the reference:", *self.missing])


class Mismatch(Exception):
    """A kernel's outputs differ from the reference's in number, shape or dtype."""


@dataclass
class Imported:
    graph: _core.Graph
    input_names: list[str]
    """One for each array among the inputs."""
    outputs: list[Path]
    """Where each of the graph's outputs is in the result."""
    plain: dict[Path, object] = field(default_factory=dict)
    """Results that are no arrays."""
    node_names: list[str] = field(default_factory=list)
    is_file: bool = False
    written: list[int] = field(default_factory=list)
    """The inputs that it overwrites. If asked for, their values are the graph's last outputs."""
    parameters: dict[int, Array] = field(default_factory=dict)
    """Tensors of its own that need gradients, by their places among the graph's inputs."""
    limits: dict[int, int] = field(default_factory=dict)
    """For an input of indices, the size of the shortest axis that it indexes."""
    advice: str = ""
    """What follows the message of values that are beyond their bound."""
    unjudged: str = ""
    """What follows that of a pass."""

    def advise(self, record: _core.Record) -> None:
        if record.cause == "beyond the bound":
            record.message += self.advice

    @property
    def output_names(self) -> list[str]:
        return [str(path[0]) if self.is_file else path_text("out", path) for path in self.outputs]

    def pick(self, result: object) -> list[Array]:
        """The arrays of a kernel's result, in the graph's order."""
        found = dict(leaves(result))
        if self.is_file and not isinstance(result, Mapping) and len(found) == len(self.outputs):
            found = dict(zip(self.outputs, found.values(), strict=True))
        wanted = [*self.outputs, *self.plain]
        if set(found) != set(wanted):
            got, want = (", ".join(path_text("out", p) for p in ps) for ps in (found, wanted))
            raise Mismatch(f"The result has {got or 'nothing'}, and the reference's has {want}.")
        for path, value in self.plain.items():
            if is_array(found[path]) or found[path] != value:
                raise Mismatch(f"{path_text('out', path)} is {found[path]!r}, and not {value!r}.")
        return [found[path] for path in self.outputs]


def checked_copy(array: Array, name: str, like: _core.Value) -> _core.Tensor:
    if not is_array(array):
        raise Mismatch(f"{name} is a {type(array).__name__}, and should be {type_text(like)}.")
    tensor = copy_of(array)
    if (tensor.dtype, tensor.shape) != (like.dtype, like.shape):
        raise Mismatch(f"{name} is {type_text(tensor)}, and should be {type_text(like)}.")
    return tensor


def contract_of(contract: ContractName) -> _core.Contract:
    return _core.contract_named(os.fspath(contract or "default"))


def name_of(reference: Reference) -> str:
    if isinstance(reference, str | os.PathLike):
        return PurePath(reference).stem
    return str(getattr(reference, "__name__", type(reference).__name__)).strip("<>")


def trial_id(
    name: str, inputs: Sequence[_core.Tensor], sizes: Sequence[list[int]], fill: str, variant: str
) -> str:
    shapes = ",".join("x".join(map(str, shape)) or "scalar" for shape in sizes) or "none"
    return "/".join([name, inputs[0].dtype if inputs else "f32", shapes, fill, variant])


def argument_names(reference: Callable[..., Any], inputs: tuple[Any, ...]) -> list[str]:
    """One for each array among the inputs."""
    function = getattr(reference, "forward", reference)
    code = getattr(function, "__code__", None)
    known = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    stems = [*known, *(f"input{i}" for i in range(len(known), len(inputs)))]
    return [path_text(stems[int(str(path[0]))], path[1:]) for path in arrays_in(inputs)]


def import_file(path: str, inputs: tuple[Any, ...], tensors: Sequence[_core.Tensor]) -> Imported:
    os.stat(path)
    by_name = len(inputs) == 1 and isinstance(inputs[0], Mapping)
    try:
        graph, names, outputs, nodes = read_graph(
            path, [str(name) for name in inputs[0]] if by_name else None, tensors
        )
    except _core.Error as error:
        raise Unsupported(str(error).splitlines()) from None
    return Imported(graph, names, [(name,) for name in outputs], {}, nodes, is_file=True)


def import_reference(
    reference: Reference,
    inputs: tuple[Any, ...],
    tensors: Sequence[_core.Tensor],
    *,
    grad: bool = False,
    with_writes: bool = False,
) -> Imported:
    """`tensors` are the arrays among `inputs`, and give the graph its shapes."""
    if isinstance(reference, str | os.PathLike):
        return import_file(os.fspath(reference), inputs, tensors)
    if not callable(reference):
        raise TypeError(
            "the reference must be a function, a module or the path of a graph, and not its result"
        )
    if find_spec("torch") is None:
        raise Unsupported(["a function is traced with PyTorch, which is not installed"])
    from .tracing import trace

    return trace(reference, inputs, tensors, argument_names(reference, inputs), grad, with_writes)
