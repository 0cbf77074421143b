"""Has Triton's autotuner time only the candidates that are right."""

from collections.abc import Callable
from typing import Any

import opdiff
import torch
import triton
from kernels import matmul_kernel
from torch import Tensor


def tuned_matmul(
    a: Tensor, b: Tensor, configs: list[triton.Config], time: Callable[[Callable[[], None]], float]
) -> tuple[Tensor, triton.Config]:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    prepared = opdiff.prepare(torch.matmul, a, b)

    def time_if_right(run: Callable[[], None], quantiles: Any) -> list[float]:
        c.fill_(torch.nan)
        run()
        return [time(run) if prepared.judge(c) else torch.inf] * len(quantiles)

    kernel = triton.autotune(configs, key=[], do_bench=time_if_right)(matmul_kernel)
    kernel[lambda at: (triton.cdiv(m, at["BLOCK"]), triton.cdiv(n, at["BLOCK"]))](a, b, c, m, n, k)
    prepared.assert_matches(c)
    return c, kernel.best_config
