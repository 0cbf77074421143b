"""Outputs of real sizes for `runner judge`, from PyTorch's own kernels."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy
import torch
import torch.nn.functional as functional

NAMES = {torch.float32: "f32", torch.bfloat16: "bf16"}


@dataclass
class Work:
    name: str
    op: str
    function: Callable[..., torch.Tensor]
    inputs: list[torch.Tensor]
    attributes: dict[str, int | list[int]] = field(default_factory=dict)
    spoil: Callable[[torch.Tensor], object] | None = None

    def output(self) -> torch.Tensor:
        y = self.function(*self.inputs).contiguous()
        if self.spoil:
            self.spoil(y)
        return y

    def save(self, output: torch.Tensor, folder: Path) -> list[str]:
        """Gives the runner's arguments."""
        names = [f"x{i}" for i in range(len(self.inputs))]
        inputs = [
            {"name": name, "dtype": NAMES[x.dtype], "shape": x.shape}
            for name, x in zip(names, self.inputs, strict=True)
        ]
        node = {"op": self.op, "inputs": names, "outputs": "y", "attributes": self.attributes}
        graph = {"format": 1, "inputs": inputs, "nodes": [node], "outputs": ["y"]}
        (folder / "graph.json").write_text(json.dumps(graph))
        words = ["judge", str(folder / "graph.json")]
        for name, x in zip([*names, "y"], [*self.inputs, output], strict=True):
            bits = x.view(torch.int16) if x.dtype == torch.bfloat16 else x
            numpy.save(folder / name, bits.numpy())
            words += ["--output" if name == "y" else "--input", str(folder / f"{name}.npy")]
        return words

    def compare(self, output: torch.Tensor) -> None:
        """PyTorch's plain check: the same function in f64, and a comparison."""
        want = self.function(*(x.double() for x in self.inputs))
        torch.isclose(output.double(), want, rtol=1e-2, atol=1e-2, equal_nan=True).all()


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def convolution(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return functional.conv2d(x, weights, padding=1)


def works() -> Iterator[Work]:
    torch.manual_seed(1)
    heads = [torch.randn(1, 8, 2048, 128).bfloat16() for _ in range(3)]
    right = Work("attention", "attention", attention, heads, {"causal": 1})
    yield right
    yield replace(right, name="attention, a head of zeros", spoil=lambda y: y[0, 5].zero_())
    yield replace(right, name="attention, 2% too large", spoil=lambda y: y.mul_(1.02))

    a, b = torch.randn(1024, 1024), torch.randn(1024, 1024)
    right = Work("product", "matmul", torch.matmul, [a, b])
    yield right
    yield replace(right, name="product, one wrong element", spoil=lambda y: y[700, 300].add_(0.01))
    yield replace(right, name="product, all wrong", spoil=lambda y: y.mul_(1.001))
    yield replace(right, name="product, sorted rows", inputs=[a.sort().values, b.abs()])
    special = a.clone()
    special.view(-1)[torch.randperm(a.numel())[:100]] = torch.inf
    yield replace(right, name="product, 100 infinities", inputs=[special, b])

    images = [torch.randn(32, 64, 56, 56), torch.randn(64, 64, 3, 3)]
    yield Work("convolution", "conv2d", convolution, images, {"padding": [1, 1, 1, 1]})
    yield Work("cumsum", "cumsum", lambda x: x.cumsum(0), [torch.randn(10**7)], {"axis": 0})
