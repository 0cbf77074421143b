"""What a reference may do, and what is refused."""

import functools

import numpy as np
import opdiff
import pytest
import torch
import torch.nn.functional as F
from opdiff import _core
from opdiff._arrays import copy_of
from opdiff._reference import import_reference
from test_judge import normal
from torch import nn


def missing(reference: object, *inputs: object) -> str:
    with pytest.raises(opdiff.Unsupported) as refusal:
        opdiff.judge(inputs[0], reference, *inputs)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("reference", "op"),
    [
        (lambda x: F.scaled_dot_product_attention(x, x, x), "attention"),
        (lambda x: F.layer_norm(x, [6]), "layer_norm"),
        (lambda x: F.rms_norm(x, [6]), "rms_norm"),
        (lambda x: F.group_norm(x, 2), "group_norm"),
        (lambda x: F.cross_entropy(x[0], torch.tensor([1, 2, 3, 4])), "cross_entropy"),
        (F.silu, "silu"),
        (F.mish, "mish"),
        (F.softplus, "softplus"),
        (F.glu, "glu"),
        (lambda x: x.logsumexp(1), "logsumexp"),
    ],
)
def test_composites_stay_whole(reference: object, op: str) -> None:
    x = normal(2, 4, 6, dtype=torch.bfloat16)
    graph: _core.Graph = import_reference(reference, (x,), [copy_of(x)]).graph
    assert f'"{op}"' in graph.text()
    assert opdiff.judge(reference(x.float()).bfloat16(), reference, x)


def test_writes_through_views_reach_other_views() -> None:
    def reference(x: torch.Tensor) -> tuple:
        y = x.clone()
        row, corner = y[1], y.T[:2, :2]
        y[:, 0] = 7
        row.mul_(2).add_(x[0])
        y[y > 6.5] = -1
        torch.exp(y[2], out=y[0])
        y.diagonal().neg_()
        y.t_()
        return y, corner

    x = normal(3, 4)
    assert opdiff.judge(reference(x), reference, x)
    assert not opdiff.judge((reference(x)[0], x.T[:2, :2]), reference, x)


class Stateful(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(4, momentum=None)
        self.cache = None
        self.seen: list[torch.Tensor] = []

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.cache = x.relu_()
        self.seen.append(x)
        return self.norm(x) + self.norm.running_mean


def test_the_module_and_the_inputs_are_left_unchanged() -> None:
    x, module = normal(16, 4), Stateful()
    before = {name: value.clone() for name, value in module.state_dict().items()}
    for reference in (module, lambda x: module(x)):
        assert opdiff.judge(Stateful()(x.clone()), reference, x)
        assert torch.equal(x, normal(16, 4)) and module.cache is None and not module.seen
        assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())


def test_a_closure_is_read_at_each_call() -> None:
    x, weight = normal(5), normal(5, seed=1)

    def reference(x: torch.Tensor) -> torch.Tensor:
        return x * weight

    y = reference(x)
    assert opdiff.judge(y, reference, x)
    weight += 1
    assert not opdiff.judge(y, reference, x)


def test_a_table_that_the_reference_caches_still_works_afterwards() -> None:
    table = functools.cache(lambda n: torch.arange(n).float().cos())

    def reference(x: torch.Tensor) -> torch.Tensor:
        return x * table(len(x)) * float(torch.tensor(4.0).sqrt())

    x = normal(9)
    y = x * torch.arange(9).cos() * 2
    assert opdiff.judge(y, reference, x) and opdiff.judge(y, reference, x)
    assert torch.equal(reference(x), y)


def test_all_that_is_missing_is_listed() -> None:
    def reference(x: torch.Tensor) -> torch.Tensor:
        y = torch.linalg.cholesky(x).lgamma() + torch.rand_like(x)
        return torch.from_numpy(np.exp(y.numpy())) * x.sum().item() + torch.special.i0(x)

    text = missing(reference, normal(3, 3))
    for words in ("cholesky", "lgamma", "rand_like", "NumPy", "branches on data", "i0"):
        assert words in text


def swallows(x: torch.Tensor) -> torch.Tensor:
    try:
        return x * int(x[0])
    except Exception:
        return x


def loops(x: torch.Tensor) -> torch.Tensor:
    while x.abs().max() > 1e-3:
        x = x / 2
    return x


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x[x > 0],
        lambda x: x[: int(x.argmax())],
        lambda x: torch.tensor(x.tolist()),
        lambda x: torch.as_tensor(np.tanh(x)),
        lambda x: torch.from_numpy(np.asarray(x.detach().cpu())),
        lambda x: x * torch.equal(x, x),
        lambda x: F.dropout(x, 0.5),
        lambda x: x.view(torch.int32),
        swallows,
        loops,
    ],
)
def test_data_is_never_baked_in(reference: object) -> None:
    assert "cannot import" in missing(reference, normal(6))


def test_an_error_of_the_reference_is_its_own() -> None:
    with pytest.raises(RuntimeError, match="shape"):
        opdiff.judge(normal(3), lambda x: x.reshape(2, 2), normal(3))


def test_memory_that_the_reference_never_wrote_proves_nothing() -> None:
    def fills(x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x)
        y[:2], y[2:] = x[:2].exp(), x[2:].sin() * 3
        return y

    x = normal(5)
    assert opdiff.judge(x, torch.empty_like, x).status == "inconclusive"
    assert opdiff.check(fills, fills, x, grad=True)
    assert not opdiff.judge(fills(x) * 1.0001, fills, x)


def test_a_cast_to_f64_is_a_demand_and_a_failure_says_so() -> None:
    def wide(x: torch.Tensor) -> torch.Tensor:
        return x.double().softmax(-1).float()

    x = normal(8, 33)
    assert opdiff.judge(wide(x), wide, x)
    assert "leave the cast out" in str(opdiff.judge(x.softmax(-1), wide, x))


def test_what_no_op_shows_is_refused() -> None:
    def assigns(x: torch.Tensor) -> torch.Tensor:
        x.data = x * 3
        return x

    def hooks(x: torch.Tensor) -> torch.Tensor:
        if x.requires_grad:
            x.register_hook(torch.neg)
        return x * 2

    def adds(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a.add_(1) + b

    x = normal(4, 2)
    assert ".data" in missing(assigns, x)
    assert "autograd" in missing(lambda x: torch.autograd.grad(x.sum(), x), x)
    assert "shares memory" in missing(adds, x, x)
    assert "also writes a," in str(opdiff.judge(x[:, 0] + 1 + x[:, 1], adds, x[:, 0], x[:, 1]))
    with pytest.raises(opdiff.Unsupported, match="hook"):
        opdiff.check(hooks, hooks, x, grad=True)
