"""PyTorch's compiler. It gets each graph whole, with its backward pass."""

import torch._inductor
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from . import torch as eager


class Inductor(eager.Torch):
    contract = "inductor"
    name = "Inductor"
    writes_to_views = False

    def prepared(self, compute: eager.Compute) -> eager.Compute:
        compiled: list[eager.Compute] = []

        # Most programs are only offered, so each is compiled when it first runs.
        def run(*inputs: Tensor) -> list[Tensor]:
            if not compiled:
                graph = make_fx(compute, tracing_mode="fake")(*inputs)
                options = {"compile_threads": 1}
                compiled.append(torch._inductor.compile(graph, list(inputs), options))
            return compiled[0](*inputs)

        return run
