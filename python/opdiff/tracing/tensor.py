"""Tensors that have a value in the graph in the place of data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from .. import _core
from .._arrays import copy_of, dtype_name, mapped
from .._core import Value
from .values import call, select

if TYPE_CHECKING:
    from .tracer import Tracer

DTYPES = {
    dtype_name(dtype): dtype
    for name in """float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 float8_e8m0fnu bool
        int8 int16 int32 int64 uint8 uint16 uint32 uint64""".split()
    for dtype in [getattr(torch, name)]
}


def constant(x: torch.Tensor) -> Value:
    return _core.constant(copy_of(x))


def take(x: Value, places: torch.Tensor) -> Value:
    """The elements of `x` with these row-major indices."""
    return call("gather", x.reshape([-1]), constant(places))


@dataclass(eq=False)
class Storage:
    """What a tensor and its views share."""

    tracer: "Tracer"
    meta: torch.Tensor
    """The layout of the tensor that owns it."""
    value: Value
    real: Callable[[], torch.Tensor] | None = None
    """Computes it, if it depends on no input."""
    sources: frozenset[int] = frozenset()
    """The integer inputs that it is computed from."""
    has_true_strides: bool = True
    version: int = 0

    def viewed(self, elements: torch.Tensor, meta: torch.Tensor) -> torch.Tensor:
        """What a view would hold, if the owner held `elements`."""
        size = self.meta.untyped_storage().nbytes() // self.meta.itemsize
        memory = elements.new_zeros(size)
        memory.as_strided(self.meta.shape, self.meta.stride()).copy_(elements)
        return memory.as_strided(meta.shape, meta.stride(), meta.storage_offset())

    def places(self, meta: torch.Tensor) -> torch.Tensor:
        """For each element of a view, its row-major index in the owner."""
        return self.viewed(torch.arange(self.meta.numel()).view(self.meta.shape), meta)

    def is_whole(self, meta: torch.Tensor) -> bool:
        return bool(meta.shape == self.meta.shape and meta.stride() == self.meta.stride())

    def read(self, meta: torch.Tensor) -> Value:
        return self.value if self.is_whole(meta) else take(self.value, self.places(meta))

    def write(self, meta: torch.Tensor, value: Value) -> None:
        if not self.is_whole(meta):
            if meta.numel() == 0:
                return
            origins = torch.full([self.meta.numel()], -1)
            origins[self.places(meta).flatten()] = torch.arange(meta.numel())
            origins = origins.view(self.meta.shape)
            value = select(constant(origins >= 0), take(value, origins.clamp(min=0)), self.value)
        self.value = value
        self.version += 1


@dataclass(eq=False)
class Node:
    storage: Storage
    meta: torch.Tensor
    value: Value
    version: int
    """Of the storage, when `value` was made."""
    is_detached: bool = False

    def real(self) -> Callable[[], torch.Tensor] | None:
        storage, meta, owner = self.storage, self.meta, self.storage.real
        if owner is None or storage.is_whole(meta):
            return owner
        return lambda: storage.viewed(owner(), meta)


class Traced(torch.Tensor):
    node: Node

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, node: Node, device: torch.device) -> "Traced":
        meta = node.meta
        made: Traced = torch.Tensor._make_wrapper_subclass(
            cls, meta.shape, meta.stride(), meta.storage_offset(), dtype=meta.dtype, device=device
        )
        made.node = node
        return made

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Only after tracing: the reference has kept a table in a cache of its own."""
        args, kwargs = mapped(lambda x: x.kept() if isinstance(x, Traced) else x, (args, kwargs))
        return func(*args, **(kwargs or {}))

    @property
    def requires_grad(self) -> bool:
        """Autograd itself is off, so this is only for a reference that asks."""
        node = self.node
        is_tracked = node.storage.tracer.grad and node.real() is None and not node.is_detached
        return is_tracked and bool(node.meta.is_floating_point())

    @requires_grad.setter
    def requires_grad(self, _: bool) -> None:
        pass

    def kept(self) -> torch.Tensor:
        if (real := self.node.real()) is None:
            raise RuntimeError("this tensor was kept from a trace by opdiff, and has no data")
        with torch.utils._python_dispatch._disable_current_modes():
            return real()

    def outside(self, how: str) -> torch.Tensor:
        """For code that leaves PyTorch. It gets zeros, so that tracing can go on."""
        if self.node.real() is not None and how != "data_ptr()":
            return self.kept()
        self.node.storage.tracer.refuse(f"{how} takes a tensor's data out of PyTorch")
        with torch.utils._python_dispatch._disable_current_modes():
            return torch.zeros(self.shape, dtype=self.dtype)

    def numpy(self, *, force: bool = False) -> Any:
        real = self.outside("NumPy")
        with torch.utils._python_dispatch._disable_current_modes():
            return real.numpy(force=True)

    def tolist(self) -> Any:
        real = self.outside("tolist()")
        with torch.utils._python_dispatch._disable_current_modes():
            return real.tolist()

    def data_ptr(self) -> int:
        self.outside("data_ptr()")
        raise RuntimeError("a traced tensor has no address")

    def __dlpack__(self, **options: Any) -> Any:
        return self.outside("DLPack").__dlpack__(**options)

    def __repr__(self, **_: object) -> str:
        return f"traced tensor({list(self.shape)}, dtype={self.dtype})"
