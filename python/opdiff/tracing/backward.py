"""The backward pass of an `autograd.Function`, which becomes the gradient of its results."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch.autograd.function import _is_setup_context_defined, _SingleLevelFunction
from torch.utils import checkpoint

from .. import _core
from .._core import Value
from .tensor import Traced
from .tracer import Tracer, on_tensors
from .values import call_all, full


class Context:
    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.saved_tensors: tuple[Any, ...] = ()
        self.dirty: list[int] = []
        self.without_gradient: list[int] = []
        self.needs_input_grad = tuple(
            isinstance(x, torch.Tensor) and x.is_floating_point() for x in arguments
        )

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Any) -> None:
        self.dirty = [id(x) for x in tensors]

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self.without_gradient = [id(x) for x in tensors]

    def ignore(self, *_: object) -> None:
        pass

    set_materialize_grads = save_for_forward = ignore


def applied(tracer: Tracer, function: Any, arguments: tuple[Any, ...]) -> Any:
    context = Context(arguments)
    modeless = torch.utils._python_dispatch._disable_current_modes
    with modeless():
        operands = {
            place: tracer.read(tracer.lifted(x))
            for place, x in enumerate(arguments)
            if context.needs_input_grad[place]
        }
    if _is_setup_context_defined(function.setup_context):
        result = function.forward(*arguments)
        function.setup_context(context, arguments, result)
    else:
        result = function.forward(context, *arguments)

    inputs: list[Value] = []
    saved: list[Value] = []

    def stand_in(x: torch.Tensor) -> Traced:
        node = tracer.lifted(x).node
        saved.append(tracer.read(tracer.lifted(x)))
        inputs.append(_core.input(f"x{len(inputs)}", saved[-1].dtype, saved[-1].shape))
        return tracer.fresh(node.meta, inputs[-1], x.device)

    with modeless():
        vars(context).update(on_tensors(stand_in, vars(context)))
        count = len(saved)
        upstream = on_tensors(stand_in, result if isinstance(result, tuple) else (result,))
    gradients = function.backward(context, *upstream)
    gradients = gradients if isinstance(gradients, tuple) else (gradients,)
    if not operands or len(saved) == count:
        return result

    with modeless():
        outputs = [
            full(0, x.dtype, x.shape)
            if gradients[place] is None
            else tracer.read(tracer.lifted(gradients[place]))
            for place, x in operands.items()
        ]
        try:
            backward = _core.Graph(inputs, outputs).text()
        except _core.Error:
            tracer.refuse(f"{function.__name__}.backward uses a tensor that is not in its context")
            return result
        results = saved[count:]
        values = call_all(
            "custom_gradient",
            *results,
            *operands.values(),
            *saved[:count],
            results=len(results),
            saved=count,
            backward=backward,
        )
        if not torch.is_grad_enabled():
            values = [tracer.detached(y) for y in results]
        rest = iter(values)

        def tracked(y: torch.Tensor) -> torch.Tensor:
            value = next(rest)
            value = tracer.detached(value) if id(y) in context.without_gradient else value
            if id(y) not in context.dirty:
                return tracer.fresh(tracer.lifted(y).node.meta, value, y.device)
            tracer.write(tracer.lifted(y), value)
            return y

        return on_tensors(tracked, result)


@contextmanager
def custom_backward(tracer: Tracer) -> Iterator[None]:
    if not tracer.grad:
        yield
        return
    thread = threading.current_thread()

    def apply(function: Any, *arguments: Any) -> Any:
        is_ours = threading.current_thread() is thread
        if is_ours and function is checkpoint.CheckpointFunction:
            return arguments[0](*arguments[2:])
        if is_ours and function.__module__ != checkpoint.__name__:
            return applied(tracer, function, arguments)
        return super(_SingleLevelFunction, function).apply(*arguments)

    # `Function.apply` calls this, also where a user has bound it to a name long before.
    with mock.patch.object(_SingleLevelFunction, "apply", classmethod(apply)):
        yield
