"""What a function may do that no ATen op shows. It is refused, and never traced wrongly."""

from itertools import permutations
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .tensor import Traced
from .tracer import Tracer


class Refusing(TorchFunctionMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func == torch.Tensor.data.__set__:
            return self.tracer.refuse("an assignment to .data: use copy_")
        if func is torch.Tensor.register_hook and self.tracer.grad:
            return self.tracer.refuse("a hook on a tensor's gradient")
        if func in (torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward):
            if not torch._C._are_functorch_transforms_active():
                self.tracer.refuse("a call of autograd: use check(grad=True), or torch.func.grad")
        return func(*args, **(kwargs or {}))


def bytes_of(x: torch.Tensor) -> torch.Tensor:
    """The place in its storage of each of its bytes."""
    places = torch.arange(x.untyped_storage().nbytes())
    strides = [stride * x.itemsize for stride in x.stride()]
    return places.as_strided([*x.shape, x.itemsize], [*strides, 1], x.storage_offset() * x.itemsize)


def writes_to_shared_memory(tensors: list[tuple[torch.Tensor, Traced]]) -> bool:
    """Each real tensor is traced as if it had memory of its own."""
    real = [(x, traced) for x, traced in tensors if not isinstance(x, Traced)]
    if not any(traced.node.storage.version for _, traced in real):
        return False
    return any(
        traced.node.storage.version
        and x.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()
        and torch.isin(bytes_of(x), bytes_of(other)).any()
        for (x, traced), (other, _) in permutations(real, 2)
    )
