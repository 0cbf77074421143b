"""PyTorch in eager mode, on any of its devices, with real strided views and autograd."""

import importlib
import json
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ..tracing.tensor import DTYPES
from . import Argument, Backend, Declined, Node, Program, Run, Unavailable
from ._torch_ops import OPS, WITH_OUT, only_if

Compute = Callable[..., list[Tensor]]


def results_of(node: Node, operands: list[Tensor], **out: Tensor) -> list[Tensor]:
    results = OPS[node.op](*operands, **node.attributes, **out)
    return [results] if isinstance(results, Tensor) else list(results)


def needed_nodes(program: Program) -> list[Node]:
    """Autograd takes the place of the nodes that only gradients need."""
    forward = program.outputs[: program.gradients.forward] if program.gradients else program.outputs
    needed, nodes = {y.value for y in forward}, []
    for node in reversed(program.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    return nodes[::-1]


def function_of(program: Program, nodes: list[Node]) -> Compute:
    gradients = program.gradients

    def compute(*inputs: Tensor) -> list[Tensor]:
        values = dict(enumerate(inputs))
        for value in gradients.wanted if gradients else ():
            values[value] = values[value].detach().requires_grad_()
        for node in nodes:
            results = results_of(node, [values[value] for value in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        if not gradients:
            return [values[y.value] for y in program.outputs]
        outputs = [values[y.value] for y in program.outputs[: gradients.forward]]
        floats = zip((y for y in outputs if y.is_floating_point()), gradients.upstream, strict=True)
        ys, dys = zip(*((y, values[dy]) for y, dy in floats if y.requires_grad), strict=True)
        wanted = [values[value] for value in gradients.wanted]
        dxs = torch.autograd.grad(ys, wanted, dys, materialize_grads=True)
        return [y.detach() for y in (*outputs, *dxs)]

    return compute


@lru_cache(maxsize=1 << 14)
def refusal_of(call: str, device: torch.device) -> str:
    """PyTorch tells which dtypes and arguments it lacks only by raising, so zeros are tried."""
    op, attributes, operand_types, result_types, grad = json.loads(call)
    operands = [torch.zeros(shape, dtype=DTYPES[t], device=device) for t, shape in operand_types]
    operands = [x.requires_grad_(grad and x.is_floating_point()) for x in operands]
    try:
        results = results_of(Node(op, [], [], attributes), operands)
        if sums := [y.float().sum() for y in results if y.requires_grad]:
            torch.autograd.backward(sums)
    except (Declined, RuntimeError, ValueError, IndexError, TypeError) as error:
        return f"{op}: {str(error).splitlines()[0]}"
    if [y.dtype for y in results] != [DTYPES[dtype] for dtype, _ in result_types]:
        return f"{op} gives another dtype"
    return ""


def is_dense(x: Argument) -> bool:
    return bool(torch.empty_strided(x.shape, x.strides, device="meta").is_contiguous())


class Torch(Backend):
    """`module` is imported first, for a device that is not part of PyTorch."""

    contract = "torch"
    name = "PyTorch"
    writes_to_views = True

    def __init__(self, device: str = "cpu", module: str = "") -> None:
        warnings.simplefilter("ignore")
        if module:
            importlib.import_module(module)
        try:
            self.kind = torch.empty(1, device=device).device.type
        except (RuntimeError, AssertionError) as error:
            raise Unavailable(str(error).splitlines()[0]) from None
        self.version = torch.__version__
        self.isa = torch.backends.cpu.get_cpu_capability() if self.kind == "cpu" else self.kind
        self.devices = [self.kind] * torch.get_device_module(self.kind).device_count()
        # Workers share the cores. And TF32, which convolutions use by default, is not declared.
        torch.set_num_threads(1)
        torch.backends.cudnn.allow_tf32 = False

    def prepared(self, compute: Compute) -> Compute:
        return compute

    def check_node(self, program: Program, node: Node, device: torch.device) -> None:
        only_if(node.op in OPS, f"it has no {node.op}")
        types = [[program.types[value] for value in ids] for ids in (node.inputs, node.outputs)]
        for dtype, _ in types[0] + types[1]:
            only_if(dtype in DTYPES, f"it has no {dtype}")
        divides = node.op in ("div", "truncate_mod")
        only_if(not divides or DTYPES[types[0][0][0]].is_floating_point, "it raises for x // 0")
        call = json.dumps([node.op, node.attributes, *types, program.gradients is not None])
        only_if(not (refusal := refusal_of(call, device)), refusal)

    def compile(self, program: Program) -> Run:
        arguments = program.inputs + program.outputs
        for x in arguments:
            only_if(x.dtype in DTYPES, f"it has no {x.dtype}")
            only_if(all(stride >= 0 for stride in x.strides), "it has no negative strides")
        device = torch.device(self.kind, self.device)
        nodes = needed_nodes(program)
        for node in nodes:
            self.check_node(program, node, device)
        is_direct = self.writes_to_views and len(program.nodes) == 1 and nodes[0].op in WITH_OUT
        in_place = {x.buffer for x in program.inputs} & {y.buffer for y in program.outputs}
        if not is_direct:
            only_if(not in_place and all(map(is_dense, program.outputs)), "it makes its own output")
        compute = self.prepared(function_of(program, nodes))
        self.library = self.name + " with autograd" * (program.gradients is not None)

        def run(buffers: Sequence[Any]) -> None:
            hosts = [torch.from_numpy(buffer) for buffer in buffers]
            # On another device, whole buffers go there and back, with their guards.
            memory = [host.to(device) if self.kind != "cpu" else host for host in hosts]
            views = [
                memory[x.buffer].view(DTYPES[x.dtype]).as_strided(x.shape, x.strides, x.offset)
                for x in arguments
            ]
            inputs, outputs = views[: len(program.inputs)], views[len(program.inputs) :]
            if is_direct:
                results_of(nodes[0], [inputs[value] for value in nodes[0].inputs], out=outputs[0])
            else:
                for output, result in zip(outputs, compute(*inputs), strict=True):
                    if result.shape != output.shape:
                        raise ValueError(f"a result is {result.shape}, and not {output.shape}")
                    output.copy_(result)
            for host, there in zip(hosts, memory, strict=True):
                if there is not host:
                    host.copy_(there)

        return run
