"""PyTorch's faults, with PyTorch alone. Each test checks that it still gives the wrong value."""

import json
import math
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not torch.__version__.startswith("2.10."), reason="known in 2.10")


def many(value: float, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Enough to reach vector code."""
    return torch.full([64], value, dtype=dtype)


def test_triangle_output_strides() -> None:
    x, parent = torch.ones(2, 2, 2, 2), torch.full([2, 4, 2, 2], 7.0)
    torch.triu(x, out=parent[:, :2])
    assert (parent[:, 2:] != 7).any()


def test_matmul_output_strides() -> None:
    with pytest.raises(RuntimeError):
        torch.matmul(torch.ones(2, 2, 1), torch.ones(1, 2), out=torch.empty(2, 2, 2).mT)


def test_fmod_overflow() -> None:
    assert many(3e38).fmod(many(0.5))[0].isnan()  # 0


def test_fmod_negative_overflow() -> None:
    assert many(-3e38).fmod(many(0.5))[0].isnan()  # -0


def test_fmod_tiny_divisor() -> None:
    assert many(8).fmod(many(2.0**-126))[0].isnan()  # 0


def test_hard_swish_overflow() -> None:
    assert F.hardswish(many(2e38))[0] == math.inf  # 2e38


def test_cosh_overflow() -> None:
    assert many(89).cosh()[0] == math.inf  # 2.2e38


def test_cosh_negative_overflow() -> None:
    assert many(-89).sinh()[0] == -math.inf  # -2.2e38


def test_sign_of_nan() -> None:
    assert many(math.nan).sign()[0] == 0


def test_softplus_threshold() -> None:
    assert F.softplus(many(21, torch.float64))[0] == 21  # 21.00000000076


def test_erf_near_zero() -> None:
    x = many(6.28e-5, torch.float16)
    assert x.erf()[0] != x.double().erf().half()[0]


def test_compiled_expm1() -> None:
    assert torch.compile(lambda x: x.expm1())(many(1e-9))[0] == 0  # 1e-9


def test_compiled_erf() -> None:
    y = torch.compile(lambda x: x.erf())(many(1e-9))[0].item()
    assert abs(y / math.erf(1e-9) - 1) > 0.01


def test_expm1_gradient() -> None:
    x = many(-20).requires_grad_()
    assert torch.autograd.grad(x.expm1().sum(), x)[0][0] == 0  # 2.06e-9


def test_cast_rounds_twice() -> None:
    assert many(1 + 2**-11 + 2**-40, torch.float64).half()[0] == 1  # 1 + 2^-10


def test_hard_sigmoid_gradient() -> None:
    x = many(0, torch.float64).requires_grad_()
    assert abs(torch.autograd.grad(F.hardsigmoid(x).sum(), x)[0][0] - 1 / 6) > 1e-9


def test_fmod_gradient() -> None:
    y = many(0.1).requires_grad_()
    assert torch.autograd.grad(many(1).fmod(y).sum(), y)[0][0] == -10  # -9, as 0.1f is above 0.1


def test_narrow_steps() -> None:
    assert torch.tensor([0, -6], dtype=torch.bfloat16).log_softmax(0)[0] == 0  # -0.00248


def test_narrow_gradients() -> None:
    x = torch.tensor([0.3416], dtype=torch.float16, requires_grad=True)
    (dx,) = torch.autograd.grad(x.erf(), x, torch.tensor([-0.962890625]).half())
    assert abs(dx.item() + 0.96648461) > 2 * 2**-11


def test_attention_key_gradient() -> None:
    """It adds dk up in f16, over blocks of 32 queries. Here the first block's 2048 absorbs a 1."""

    def dk(dtype: torch.dtype) -> float:
        q, k = torch.zeros(1, 1, 96, 1), torch.zeros(1, 1, 2, 1, dtype=dtype, requires_grad=True)
        q[0, 0, ::32, 0] = torch.tensor([4096.0, 2, 2])
        v = torch.tensor([1, -1], dtype=dtype).view(1, 1, 2, 1)
        y = F.scaled_dot_product_attention(q.to(dtype), k, v)
        return torch.autograd.grad(y.sum(), k)[0].flatten()[0].item()

    assert (dk(torch.float32), dk(torch.float16)) == (2050, 2048)


@pytest.mark.parametrize("known", sorted(ROOT.glob("backends/[ti]*/known.json")))
def test_each_known_issue_has_a_reproduction_and_a_row(known: Path) -> None:
    for issue in json.loads(known.read_text())["issues"]:
        assert f"test_{issue['name']}" in globals()
        assert f"`{issue['name']}`" in (ROOT / "docs/findings.md").read_text()
