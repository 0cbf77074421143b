"""The same work as opdiff's, in PyTorch's best form. Each function gives CPU seconds."""

import time
from collections.abc import Callable

import torch
import torch.nn.functional as functional

PATTERNS = 1 << 32
EXPONENT_BITS = 0x7FF << 52


def _sweep(op: str, chunk: int, starts: range) -> float:
    """Generates, runs, takes the f64 reference, and finds the largest ULP error, all in place."""
    function = getattr(torch, op)
    steps = torch.arange(chunk, dtype=torch.int32)
    bits = torch.empty_like(steps)
    x = bits.view(torch.float32)
    got = torch.empty_like(x)
    want, error, binade = (torch.empty(chunk, dtype=torch.float64) for _ in range(3))
    worst = 0.0
    start = time.process_time()
    for first in starts:
        torch.add(steps, first - PATTERNS // 2, out=bits)
        function(x, out=got)
        function(want.copy_(x), out=want)
        error.copy_(got).sub_(want).abs_()
        torch.bitwise_and(want.view(torch.int64), EXPONENT_BITS, out=binade.view(torch.int64))
        error.div_(binade.clamp_(min=2.0**-126)).nan_to_num_(nan=0.0, posinf=0.0)
        worst = max(worst, error.max().item() * 2.0**23)
    return time.process_time() - start


def sweep(op: str, part: int) -> float:
    """All 2^32 inputs, from one chunk in every `part`, at the chunk size that is fastest."""
    sizes = [1 << power for power in range(13, 21)]
    best = min(sizes, key=lambda n: _sweep(op, n, range(0, PATTERNS, n * 128)))
    return _sweep(op, best, range(0, PATTERNS, best * part)) * part


def check(op: str, rows: int, columns: int, gradients: bool) -> Callable[[], None]:
    """One check: fills, runs in f32 and in f64, and compares."""
    x = (rows, columns)
    cases: dict[str, tuple[Callable[..., torch.Tensor], list[tuple[int, ...]]]] = {
        "add": (torch.add, [x, x]),
        "softmax": (lambda x: torch.softmax(x, -1), [x]),
        "layer_norm": (
            lambda x, gamma, beta: functional.layer_norm(x, (columns,), gamma, beta),
            [x, (columns,), (columns,)],
        ),
        "matmul": (torch.matmul, [x, (columns, columns)]),
    }
    function, shapes = cases[op]
    narrow = [torch.empty(shape) for shape in [*shapes, x]]
    wide = [tensor.double() for tensor in narrow]
    used = len(shapes) + gradients

    def outputs(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        if not gradients:
            return [function(*tensors[:-1])]
        inputs = [tensor.detach().requires_grad_() for tensor in tensors[:-1]]
        y = function(*inputs)
        return [y.detach(), *torch.autograd.grad(y, inputs, tensors[-1])]

    def once() -> None:
        for small, large in zip(narrow[:used], wide, strict=False):
            large.copy_(small.normal_())
        for got, want in zip(outputs(narrow), outputs(wide), strict=True):
            # Rounding the reference makes the comparison one in f32, which is the faster.
            torch.testing.assert_close(got, want.float(), rtol=1e-3, atol=1e-3)

    return once


def seconds_of(work: Callable[[], None]) -> float:
    """The best of five rounds, each of at least 0.1 s."""
    work()
    best = float("inf")
    for _ in range(5):
        count, start = 0, time.process_time()
        while (spent := time.process_time() - start) < 0.1:
            work()
            count += 1
        best = min(best, spent / count)
    return best
