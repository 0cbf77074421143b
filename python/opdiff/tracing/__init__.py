"""Traces a PyTorch function to a graph.

The function runs on tensors that have no data, below autograd, so that attention, norms and losses
arrive whole. An op with a rule becomes our own. Any other is split as PyTorch splits it.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

import torch

from .. import _core
from .._arrays import arrays_in, is_torch, leaves, with_arrays
from .._reference import Imported, Unsupported
from . import elementwise, indexing, movement, networks, reductions, windows  # noqa: F401
from .backward import custom_backward
from .tensor import DTYPES, Traced
from .tracer import Tracer
from .unseen import Refusing, writes_to_shared_memory

__tracebackhide__ = True

WIDE_ADVICE = (
    "\nThe reference casts to f64, which demands f64 of the kernel. If you only want a precise "
    "reference, leave the cast out: opdiff computes the right values in f64 anyway."
)
# Tracing changes settings of the whole process.
TRACING = threading.RLock()


@contextmanager
def modules_restored(reference: object) -> Iterator[None]:
    """Undoes what modules assign to themselves, such as a cache."""
    saved: dict[int, tuple[Any, dict[str, Any], list[tuple[Any, Any]]]] = {}

    def save(root: Any, *_: object) -> None:
        for module in root.modules() if id(root) not in saved else ():
            fields = dict(vars(module))
            held = [(x, copy(x)) for x in fields.values() if isinstance(x, dict | list)]
            saved.setdefault(id(module), (module, fields, held))

    owner = getattr(reference, "__self__", reference)
    if isinstance(owner, torch.nn.Module):
        save(owner)
    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(save):
            yield
    finally:
        for module, fields, held in saved.values():
            for container, content in [(vars(module), fields), *held]:
                container.clear()
                (container.update if isinstance(container, dict) else container.extend)(content)


@contextmanager
def without_fast_paths() -> Iterator[None]:
    """They would put opaque ops in the place of recurrent layers and of MultiheadAttention."""
    before = torch.backends.mkldnn.enabled, torch.backends.mha.get_fastpath_enabled()
    torch._C._set_mkldnn_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(before[0])
        torch.backends.mha.set_fastpath_enabled(before[1])


def trace(
    reference: Callable[..., Any],
    inputs: tuple[Any, ...],
    tensors: Sequence[_core.Tensor],
    names: Sequence[str],
    grad: bool,
    with_writes: bool,
) -> Imported:
    tracer = Tracer(grad)
    arguments: list[Traced] = []
    for place, (array, x) in enumerate(zip(arrays_in(inputs).values(), tensors, strict=True)):
        if x.dtype not in DTYPES:
            raise Unsupported([f"{names[place]} is {x.dtype}, which PyTorch cannot compute with"])
        like = array if is_torch(array) and list(array.shape) == x.shape else None
        device = array.device if is_torch(array) else torch.device("cpu")
        value = _core.input(names[place], x.dtype, x.shape)
        arguments.append(tracer.argument(value, like, device, place))
    values = [x.node.value for x in arguments]
    result = None
    try:
        with TRACING, modules_restored(reference), without_fast_paths(), custom_backward(tracer):
            with torch.enable_grad(), torch._C._AutoDispatchBelowADInplaceOrView():
                with tracer, Refusing(tracer):
                    result = reference(*with_arrays(inputs, arguments))
    except Exception:
        # After a refusal the function goes on with made-up values, which it may not survive.
        if not tracer.missing:
            raise
    results = dict(leaves(result))
    arrays = {path: tracer.lifted(y) for path, y in results.items() if is_torch(y)}
    written = [i for i, x in enumerate(arguments) if with_writes and x.node.storage.version > 0]
    # `check` gives each input memory of its own.
    given = zip(arrays_in(inputs).values(), arguments, strict=True)
    sources = [
        *tracer.constants.values(),
        *(p for p in given if is_torch(p[0]) and not with_writes),
    ]
    if writes_to_shared_memory(sources):
        tracer.refuse("it writes to a tensor that shares memory with another that it is given")
    unjudged = [
        names[i] for i, x in enumerate(arguments) if x.node.storage.version and not with_writes
    ]
    if any(
        traced.node.storage.version and x.is_floating_point()
        for x, traced in tracer.constants.values()
    ):
        unjudged.append("tensors of its own")
    if not arrays and not written and not tracer.missing:
        tracer.refuse("it returns no tensor: return those that it writes")
    outputs = [tracer.read(y) for y in [*arrays.values(), *(arguments[i] for i in written)]]
    if tracer.missing:
        raise Unsupported(list(tracer.missing))
    return Imported(
        _core.Graph([*values, *(value for _, value in tracer.parameters)], outputs),
        list(names),
        list(arrays),
        plain={path: y for path, y in results.items() if path not in arrays},
        written=written,
        parameters={len(values) + i: x for i, (x, _) in enumerate(tracer.parameters)},
        limits=tracer.limits,
        unjudged=f"\nThe reference also writes {', '.join(unjudged)}, which was not judged."
        * bool(unjudged),
        advice=WIDE_ADVICE if tracer.widens else "",
    )
