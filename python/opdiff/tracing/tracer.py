"""Turns each ATen op that a function calls into nodes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from .. import _core
from .._arrays import dtype_name, leaves, mapped
from .._core import Value
from .rules import RULES, Op, Refused, Rule
from .tensor import DTYPES, Node, Storage, Traced, constant
from .values import call_all, full, is_float, wide

MOST_REFUSALS = 2000
"""A loop on made-up data might never end."""
# PyTorch's C++ forms of these depend on the device.
SPLIT_IN_PYTHON = {"lstm", "gru", "rnn_tanh", "rnn_relu"}


def tensors_in(tree: object) -> list[Any]:
    return [x for _, x in leaves(tree) if isinstance(x, torch.Tensor)]


def on_tensors(change: Callable[[Any], object], tree: Any) -> Any:
    return mapped(lambda x: change(x) if isinstance(x, torch.Tensor) else x, tree)


@cache
def is_composite(func: Any) -> bool:
    return bool(func.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd)) and bool(
        torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CompositeImplicitAutograd")
    )


@cache
def schema_of(func: Any) -> tuple[list[Any], dict[str, Any], list[str]]:
    """The defaults of its positional and its keyword arguments, and the keywords that it writes."""
    arguments = func._schema.arguments
    keywords = [a for a in arguments if a.kwarg_only]
    return (
        [a.default_value for a in arguments if not a.kwarg_only],
        {a.name: a.default_value for a in keywords},
        [a.name for a in keywords if a.is_out],
    )


def computed(func: Any, args: Any, kwargs: Any) -> Callable[[], Any] | None:
    """What really runs the op, if it depends on no input."""
    reals = [x.node.real() for x in tensors_in((args, kwargs))]
    if None in reals or torch.Tag.nondeterministic_seeded in func.tags:
        return None

    @cache
    def run() -> Any:
        rest = iter(reals)
        given, named = on_tensors(lambda _: next(rest)(), (args, kwargs))
        return func(*given, **named)

    return run


class Tracer(TorchDispatchMode):
    def __init__(self, grad: bool) -> None:
        super().__init__()
        self.grad = grad
        self.missing: dict[str, None] = {}
        self.limits: dict[int, int] = {}
        self.parameters: list[tuple[torch.Tensor, Value]] = []
        self.widens = False
        self.refusals = 0
        self.constants: dict[int, tuple[torch.Tensor, Traced]] = {}
        self.splitting: list[Any] = []

    def refuse(self, what: str) -> None:
        self.missing[what] = None
        self.refusals += 1
        if self.refusals > MOST_REFUSALS:
            raise RuntimeError("too much is missing")

    def fresh(self, meta: torch.Tensor, value: Value, device: Any, **fields: Any) -> Traced:
        """A tensor with a storage of its own."""
        if meta.storage_offset() or not meta.is_contiguous():
            meta = torch.empty_like(meta)
        return Traced(Node(Storage(self, meta, value, **fields), meta, value, 0), device)

    def argument(self, value: Value, like: torch.Tensor | None, device: Any, place: int) -> Traced:
        if like is None:
            meta = torch.empty(value.shape, dtype=DTYPES[value.dtype], device="meta")
        else:
            meta = torch.empty_like(like, device="meta")
        is_true = like is None or (like.stride() == meta.stride() and not like.storage_offset())
        sources = frozenset([] if is_float(value) else [place])
        return self.fresh(meta, value, device, has_true_strides=is_true, sources=sources)

    def lifted(self, x: torch.Tensor) -> Traced:
        """A parameter, a buffer or a closure's tensor is a constant. Writes do not reach it."""
        if isinstance(x, Traced) and x.node.storage.tracer is self:
            return x
        if id(x) not in self.constants:
            real = x.kept() if isinstance(x, Traced) else x.detach()
            try:
                value = constant(real)
            except (_core.Error, RuntimeError, TypeError, BufferError):
                self.refuse(f"a tensor of {x.dtype}, {x.layout}, on {x.device}")
                value = _core.number(0, "f32")
            meta = torch.empty_like(real, device="meta")
            is_true = real.stride() == meta.stride() and not real.storage_offset()
            made = self.fresh(meta, value, x.device, real=lambda: real, has_true_strides=is_true)
            self.constants[id(x)] = x, made
            if self.grad and x.requires_grad:
                self.parameters.append((x, value))
        return self.constants[id(x)][1]

    def detached(self, value: Value) -> Value:
        return call_all("custom_gradient", value)[0] if self.grad and is_float(value) else value

    def read(self, x: Traced) -> Value:
        node = x.node
        if node.version != node.storage.version:
            value = node.storage.read(node.meta)
            node.value = self.detached(value) if node.is_detached else value
            node.version = node.storage.version
        return node.value

    def write(self, x: Traced, value: Value, source: Node | None = None) -> None:
        storage, meta = x.node.storage, x.node.meta
        value = value.cast(dtype_name(meta.dtype)).broadcast(meta.shape)
        if self.grad and is_float(value) and (x.node.is_detached or not torch.is_grad_enabled()):
            # Autograd does not see this write, so the gradient goes on to what was there.
            dy = _core.input("dy", value.dtype, value.shape)
            through = _core.Graph([dy], [dy]).text()
            value = call_all("custom_gradient", value, storage.read(meta), backward=through)[0]
        storage.write(meta, value)
        x.node.value = self.detached(value) if x.node.is_detached else value
        x.node.version = storage.version
        old, new = storage.real, source.real() if source else None

        def updated() -> torch.Tensor:
            assert old is not None and new is not None
            elements = old().clone(memory_format=torch.contiguous_format)
            elements.view(-1)[storage.places(meta)] = new().to(elements.dtype)
            return elements

        storage.real = cache(updated) if old and new else None
        storage.sources |= source.storage.sources if source else frozenset()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = args, kwargs or {}
        args, kwargs = on_tensors(self.lifted, given)
        name = func.overloadpacket.__name__ if func.namespace == "aten" else ""
        try:
            if name not in RULES and func._schema.is_mutable and not is_composite(func):
                return self.mutated(func, name, args, kwargs, given)
            if schema_of(func)[2]:
                return self.mutated(func, name, args, kwargs, given)
            return self.evaluated(func, name, args, kwargs)
        except (Refused, _core.Error, NotImplementedError) as why:
            outer = f", in {self.splitting[0]}" if self.splitting else ""
            self.refuse(f"{func}{outer}" + (f": {why}".splitlines()[0] if str(why) else ""))
            return self.made_up(func, args, kwargs)

    def made_up(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Results of the right kind, so that tracing goes on and finds all that is missing."""

        def stand_in(y: torch.Tensor) -> Traced:
            dtype = dtype_name(y.dtype) if y.dtype in DTYPES.values() else "f32"
            return self.fresh(torch.empty_like(y, device="meta"), full(0, dtype, y.shape), "cpu")

        try:
            return on_tensors(stand_in, self.metas(func, args, kwargs))
        except (RuntimeError, NotImplementedError):
            given, named = on_tensors(lambda x: torch.ones(x.shape, dtype=x.dtype), (args, kwargs))
            return on_tensors(stand_in, func(*given, **named))

    def mutated(self, func: Any, name: str, args: Any, kwargs: Any, given: Any) -> Any:
        """An op in place, or one with `out`, is the plain op and then a write."""
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Refused("it is random")
        outs = schema_of(func)[2]
        plain = getattr(torch.ops.aten, name if outs else name.strip("_"), None) if name else None
        if plain is None or not (outs or name.endswith("_")):
            return self.split(func, args, kwargs)
        targets = [kwargs[out] for out in outs] or [args[0]]
        with self:
            results = tensors_in(plain(*args, **{k: v for k, v in kwargs.items() if k not in outs}))
        if torch.Tag.inplace_view in func.tags:
            if name != "detach_":
                if given[0][0] is not args[0]:
                    raise Refused("it changes the shape of a tensor that is not its own")
                with torch.utils._mode_utils.no_dispatch():
                    torch._C._set_meta_in_tls_dispatch_include(True)
                    try:
                        func(*args, **kwargs)
                    finally:
                        torch._C._set_meta_in_tls_dispatch_include(False)
            args[0].node = results[0].node
            return given[0][0]
        for target, result in zip(targets, results, strict=True):
            if target.shape != result.shape:
                raise Refused("it resizes its output")
            self.write(target, self.read(result), result.node)
        returned = [given[1][out] for out in outs] or [given[0][0]]
        return returned[0] if len(returned) == 1 else tuple(returned)

    def metas(self, func: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = on_tensors(lambda x: x.node.meta, (args, kwargs))
        if "device" in schema_of(func)[1]:
            kwargs = {**kwargs, "device": torch.device("meta")}
            kwargs.pop("pin_memory", None)
        return func(*args, **kwargs)

    def evaluated(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        rule = RULES.get(name)
        if rule is None and (is_composite(func) or func.namespace == "prims"):
            return self.split(func, args, kwargs)
        real = computed(func, args, kwargs)
        on_data = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*func.tags}
        if on_data and rule is None:
            if real is None:
                raise Refused("the function branches on data, or a shape depends on it")
            return on_tensors(self.lifted, real())
        if name == "index":
            args = args[0], self.without_masks(args[1])
        metas = self.metas(func, args, kwargs)
        outs = tensors_in(metas)
        # Integers are exact, so those that depend on no input need no nodes.
        is_exact = not func.is_view and not any(y.is_floating_point() for y in outs)
        if real is not None and is_exact and "empty" not in name:
            return on_tensors(self.lifted, real())

        defaults, keywords, _ = schema_of(func)
        op = Op(self, func, [*args, *defaults[len(args) :]], {**keywords, **kwargs}, outs)
        values = self.applied(rule, op) if rule else NotImplemented
        if values is NotImplemented and func.is_view and not is_composite(func):
            if outs[0].dtype != args[0].dtype or outs[0].is_neg() or outs[0].is_conj():
                raise Refused("it reads a tensor's bits in another way")
            if name == "as_strided" and not args[0].node.storage.has_true_strides:
                raise Refused("it reads the memory around a view")
            values = [args[0].node.storage.read(y) for y in outs]
        if values is NotImplemented:
            return self.split(func, args, kwargs)
        return self.results(op, metas, self.conformed(op, values), real)

    def without_masks(self, indices: Sequence[Traced | None]) -> list[Traced | None]:
        """With a mask's places in its stead. It must not depend on an input."""
        plain: list[Traced | None] = []
        for index in indices:
            if index is None or index.dtype not in (torch.bool, torch.uint8):
                plain.append(index)
            elif (real := index.node.real()) is None:
                raise Refused("a shape depends on the data of a mask")
            else:
                plain += map(self.lifted, real().nonzero(as_tuple=True))
        return plain

    def conformed(self, op: Op, results: Any) -> list[Value]:
        values = []
        listed = results if isinstance(results, list) else [results]
        for value, y in zip(listed, op.outs, strict=True):
            value = value.cast(dtype_name(y.dtype))
            fills = torch.Size(value.shape).numel() == y.numel()
            values.append(value.reshape(y.shape) if fills else value.broadcast(y.shape))
        return values

    def applied(self, rule: Rule, op: Op) -> Any:
        if not rule.is_whole:
            args, kwargs = on_tensors(self.read, (op.args, op.kwargs))
            return rule.function(op, *args, **kwargs)
        operands = [self.read(x) for x in tensors_in((op.args, op.kwargs))]
        inputs = [_core.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(operands)]
        rest = iter(inputs)
        args, kwargs = on_tensors(lambda _: wide(next(rest)), (op.args, op.kwargs))
        results = rule.function(op, *args, **kwargs)
        if results is NotImplemented:
            return results
        body = _core.Graph(inputs, self.conformed(op, results))
        return _core.call_function(op.name, body, operands)

    def results(self, op: Op, metas: Any, values: list[Value], real: Any) -> Any:
        operands = tensors_in((op.args, op.kwargs))
        device = op.kwargs.get("device") or (operands[0].device if operands else "cpu")
        sources = frozenset().union(*(x.node.storage.sources for x in operands))
        places = iter(range(len(values)))

        def result(meta: torch.Tensor) -> Traced:
            place = next(places)
            value = values[place] if torch.is_grad_enabled() else self.detached(values[place])
            if op.func.is_view:
                node = operands[0].node
                is_detached = node.is_detached or op.name == "detach"
                value = self.detached(value) if is_detached else value
                storage = node.storage
                return Traced(Node(storage, meta, value, storage.version, is_detached), device)
            return self.fresh(
                meta,
                value,
                device,
                real=(lambda: tensors_in(real())[place]) if real else None,
                sources=frozenset() if is_float(value) else sources,
            )

        return on_tensors(result, metas)

    @contextmanager
    def inside(self, func: Any) -> Iterator[None]:
        self.splitting.append(func)
        try:
            with self:
                yield
        finally:
            self.splitting.pop()

    def split(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Traces the steps that PyTorch gives for an op."""
        if func is torch.ops.aten.tensor_split.tensor_indices_or_sections:
            if (real := args[1].node.real()) is None:
                raise Refused("a shape depends on data")
            places = real().tolist()
            with self:
                return torch.tensor_split(args[0], places, *args[2:])
        if is_composite(func):
            with self.inside(func):
                if func.overloadpacket.__name__ in SPLIT_IN_PYTHON:
                    return func.decompose(*args, **kwargs)
                return func._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        if torch.Tag.nondeterministic_seeded in func.tags and func not in decomposition_table:
            raise Refused("it is random")
        steps = getattr(func, "impl_aten", None) or decomposition_table.get(func)
        if steps is None or func in self.splitting:
            raise Refused("")
        operands = [x for x in tensors_in((args, kwargs)) if x.is_floating_point()]
        is_inner = any(not is_composite(outer) for outer in self.splitting)
        if is_inner or func._schema.is_mutable or func.namespace != "aten" or not operands:
            with self.inside(func):
                return steps(*args, **kwargs)
        return self.as_one_node(func, steps, args, kwargs)

    def as_one_node(self, func: Any, steps: Any, args: Any, kwargs: Any) -> Any:
        """The steps define one kernel, so they get a composite's room for another formula."""
        inputs: list[Value] = []
        operands: list[Value] = []

        def stand_in(x: Traced) -> Traced:
            real = x.node.real()
            operands.append(self.read(x))
            inputs.append(_core.input(f"x{len(inputs)}", operands[-1].dtype, operands[-1].shape))
            sources = x.node.storage.sources
            return self.fresh(x.node.meta, inputs[-1], x.device, real=real, sources=sources)

        given, named = on_tensors(stand_in, (args, kwargs))
        with self.inside(func):
            result = steps(*given, **named)
        outputs = [self.lifted(y) for y in tensors_in(result)]
        body = _core.Graph(inputs, [self.read(y) for y in outputs])
        values = iter(_core.call_function(func.overloadpacket.__name__, body, operands))
        nodes = iter(y.node for y in outputs)

        def outer(y: torch.Tensor) -> Traced:
            node = next(nodes)
            sources = node.storage.sources
            return self.fresh(node.meta, next(values), y.device, real=node.real(), sources=sources)

        return on_tensors(outer, result)
