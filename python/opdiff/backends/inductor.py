"""PyTorch's compiler. It gets each graph whole, with its backward pass."""

import os
import sys
from pathlib import Path

import torch._inductor.config
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from . import torch as eager


class Inductor(eager.Torch):
    contract = "inductor"
    name = "Inductor"
    writes_to_views = False

    def __init__(self, device: str = "cpu", module: str = "") -> None:
        super().__init__(device, module)
        # It needs a C++ compiler, and ./run's environment has one.
        own = Path(sys.prefix).parent / "env/bin/x86_64-conda-linux-gnu-g++"
        if "CXX" not in os.environ and own.exists():
            torch._inductor.config.cpp.cxx = (None, str(own))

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
