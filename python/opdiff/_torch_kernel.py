"""What is particular to a kernel that takes PyTorch's tensors."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import _core
from ._arrays import Array, is_torch, leaves
from ._kernel import Buffer, Call, Library, poison_bits
from ._reference import Mismatch, checked_copy

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
ALLOCATIONS = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided".split()


class Poisoning(TorchDispatchMode):
    """Fills what `torch.empty` and its kin give, also in C++ extensions."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # Otherwise `torch.compile` would give way to eager mode, and that would be checked.
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.__name__.split(".")[0] in ALLOCATIONS and type(result) is torch.Tensor:
            if (bits := poison_bits(result.dtype)) is not None and result.layout == torch.strided:
                result.view(INTEGERS[result.itemsize]).fill_(bits)
        return result


def view_of(memory: torch.Tensor, dtype: torch.dtype, layout: _core.Layout) -> torch.Tensor:
    return memory.view(dtype).as_strided(layout.shape, layout.strides, layout.offset)


class Watching(Poisoning):
    def __init__(self) -> None:
        super().__init__()
        self.read: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.read.update(id(x) for _, x in leaves((args, kwargs)))
        return func(*args, **(kwargs or {}))


@torch.inference_mode(False)
@torch.enable_grad()
def parameters_used(call: Call, candidates: dict[str, Array]) -> list[str]:
    """The candidates that the kernel passes to an op, or that autograd reaches from its outputs."""
    with Watching() as watching:
        outputs = call.forward([x.detach().clone() for x in call.likes])
    totals = [y.float().sum() for y in outputs if is_torch(y) and y.requires_grad]
    trainable = {name: x for name, x in candidates.items() if x.requires_grad}
    used = [name for name, x in trainable.items() if id(x) in watching.read]
    if totals and trainable:
        gradients = torch.autograd.grad(totals, list(trainable.values()), allow_unused=True)
        used += [name for name, dx in zip(trainable, gradients, strict=True) if dx is not None]
    return used


class Torch(Library):
    def __init__(self) -> None:
        self.arenas: dict[tuple[int, int], torch.Tensor] = {}

    def takes(self, layout: _core.Layout) -> bool:
        return all(stride >= 0 for stride in layout.strides)

    @torch.inference_mode(False)
    def load(self, place: int, buffer: Buffer, like: Array) -> Array:
        memory, layout = buffer
        key = place, len(memory)
        if key not in self.arenas:
            self.arenas[key] = torch.empty(len(memory), dtype=torch.uint8, device=like.device)
        self.arenas[key].copy_(torch.from_numpy(memory))
        return view_of(self.arenas[key], like.dtype, layout).detach()

    @torch.inference_mode(False)
    def unload(self, place: int, buffer: Buffer) -> None:
        torch.from_numpy(buffer[0]).copy_(self.arenas[place, len(buffer[0])])

    @torch.inference_mode(False)
    def run(self, call: Call, arrays: list[Array], upstream: list[Buffer]) -> list[Array]:
        sources = [arrays[i].requires_grad_() for i in call.differentiated]
        sources += call.parameters.values()
        with torch.set_grad_enabled(bool(sources)), Poisoning():
            outputs = call.forward(arrays)
            if sources:
                for y, name, like in zip(
                    outputs, call.output_names(), call.graph.outputs, strict=False
                ):
                    checked_copy(y, name, like)
                outputs += self.gradients(outputs, upstream, sources)
        return self.finished(outputs)

    @staticmethod
    def gradients(
        outputs: list[Array], upstream: list[Buffer], sources: list[Array]
    ) -> list[Array]:
        floats = [y for y in outputs if y.is_floating_point()]
        pairs = [
            (y, view_of(torch.from_numpy(memory).to(y.device, copy=True), y.dtype, layout))
            for y, (memory, layout) in zip(floats, upstream, strict=False)
            if y.requires_grad
        ]
        if not pairs:
            raise Mismatch("No output has a gradient: autograd does not know the kernel.")
        ys, dys = zip(*pairs, strict=True)
        return list(torch.autograd.grad(ys, sources, dys, materialize_grads=True))

    @staticmethod
    def finished(outputs: list[Array]) -> list[Array]:
        """Fails a kernel whose outputs are still being written by another stream."""
        on_gpu = [y.detach() for y in outputs if is_torch(y) and y.is_cuda]
        early = [y.clone() for y in on_gpu]
        for y, copy in zip(on_gpu, early, strict=True):
            torch.cuda.synchronize(y.device)
            if not torch.equal(y.view(INTEGERS[y.itemsize]), copy.view(INTEGERS[y.itemsize])):
                raise Mismatch(
                    "An output changed after the current stream had read it: the kernel left "
                    "work on another stream."
                )
        return outputs
