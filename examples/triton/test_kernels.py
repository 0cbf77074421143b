"""Run with pytest."""

from collections.abc import Callable
from functools import partial
from itertools import count

import opdiff
import pytest
import torch
import torch.nn.functional as F
import triton
from kernels import attention, matmul, softmax
from tuning import tuned_matmul

Kernel = Callable[..., torch.Tensor]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

# Each kernel's reference, the shapes of its examples, and the axes that may vary.
KERNELS: dict[Kernel, tuple[Kernel, list[tuple[int, ...]], list[str]]] = {
    softmax: (partial(F.softmax, dim=-1), [(4, 64)], ["rows n"]),
    matmul: (torch.matmul, [(32, 64), (64, 32)], ["_ k", "k n"]),
    attention: (
        partial(F.scaled_dot_product_attention, is_causal=True),
        [(2, 32, 64)] * 3,
        ["_ n _"] * 3,
    ),
}


def examples(kernel: Kernel, dtype: torch.dtype) -> list[torch.Tensor]:
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, device=DEVICE) for shape in KERNELS[kernel][1]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("kernel", KERNELS)
def test_it_is_right(kernel: Kernel, dtype: torch.dtype) -> None:
    reference, _, axes = KERNELS[kernel]
    assert opdiff.check(kernel, reference, *examples(kernel, dtype), axes=axes)


@pytest.mark.parametrize("kernel", KERNELS)
def test_its_bug_hides_on_the_examples_and_is_found(kernel: Kernel) -> None:
    reference, _, axes = KERNELS[kernel]
    inputs = examples(kernel, torch.float16)
    opdiff.assert_matches(kernel(*inputs, bug=True), reference, *inputs)
    assert opdiff.check(partial(kernel, bug=True), reference, *inputs, axes=axes).status == "fail"


@pytest.mark.skipif(DEVICE != "cpu", reason="it is about the interpreter")
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_interpreter_is_wrong_in_bf16(kernel: Kernel) -> None:
    inputs = examples(kernel, torch.bfloat16)
    assert opdiff.judge(kernel(*inputs), KERNELS[kernel][0], *inputs).status == "fail"


def test_the_autotuner_passes_over_a_faster_candidate_that_is_wrong() -> None:
    a, b = torch.randn(20, 40, device=DEVICE), torch.randn(40, 20, device=DEVICE)
    configs = [triton.Config({"BLOCK": n, "BUG": bug}) for bug in (True, False) for n in (16, 32)]
    # In the place of triton.testing.do_bench, which needs a GPU: earlier ones are faster.
    clock = count()
    assert tuned_matmul(a, b, configs, lambda run: next(clock))[1] is configs[2]
