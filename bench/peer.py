"""The same work as opdiff's, in PyTorch's best form. Each function gives CPU seconds."""

import math
import time
from collections.abc import Callable

import torch
import torch.nn.functional as functional

PATTERNS = 1 << 32
EXPONENT_BITS = 0x7FF << 52
NAN = 1.2345e38  # stands for NaN in a comparison


def _sweep(op: str, chunk: int, starts: range) -> float:
    """Generates, runs, takes the f64 reference, and compares, all in place.

    It finds the largest ULP error, and counts the errors above 3 ULP and the wrong NaNs and
    infinities. Unlike opdiff, it keeps no histogram, and does not say which inputs are wrong.
    """
    function = getattr(torch, op)
    steps = torch.arange(chunk, dtype=torch.int32)
    bits = torch.empty_like(steps)
    x = bits.view(torch.float32)
    got, rounded = torch.empty_like(x), torch.empty_like(x)
    want, error, binade = (torch.empty(chunk, dtype=torch.float64) for _ in range(3))
    flags = torch.empty(chunk, dtype=torch.bool)
    worst, wrong = 0.0, 0
    start = time.process_time()
    for first in starts:
        torch.add(steps, first - PATTERNS // 2, out=bits)
        function(x, out=got)
        function(want.copy_(x), out=want)
        error.copy_(got).sub_(want).abs_()
        torch.bitwise_and(want.view(torch.int64), EXPONENT_BITS, out=binade.view(torch.int64))
        error.div_(binade.clamp_(2.0**-126, 2.0**127))
        if not math.isfinite(error.sum().item()):
            # NaNs and infinities that agree have no error, and the others an infinite one.
            torch.eq(rounded.copy_(want).nan_to_num_(NAN), got.nan_to_num_(NAN), out=flags)
            error.nan_to_num_(math.inf, math.inf).masked_fill_(flags, 0)
        largest = error.max().item() * 2.0**23
        worst = max(worst, largest)
        if largest > 3:
            wrong += int(torch.gt(error, 3 * 2.0**-23, out=flags).count_nonzero())
    return time.process_time() - start


def sweep(op: str) -> float:
    """All 2^32 inputs, in chunks of the size that is fastest on a sample."""
    sizes = [1 << power for power in range(14, 20)]
    best = min(sizes, key=lambda n: _sweep(op, n, range(0, PATTERNS, n * 128)))
    return _sweep(op, best, range(0, PATTERNS, best))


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
