"""`check` passes honest kernels, and fails those that are right only on their test."""

import copy

import numpy as np
import opdiff
import pytest
import torch
import torch.nn.functional as F
from test_judge import causal, normal, softmax
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


def failed(result: opdiff.Result) -> set[str]:
    assert result.status == "fail", result
    return {trial.id for trial in result.trials if trial.status == "fail"}


def fills(ids: set[str]) -> set[str]:
    return {trial.split("/")[3] for trial in ids}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_pytorchs_attention_passes_with_its_gradients(dtype: torch.dtype) -> None:
    qkv = [normal(1, 2, 31, 16, dtype=dtype, seed=seed) for seed in range(3)]
    before = [x.clone() for x in qkv]
    result = opdiff.check(causal, causal, *qkv, grad=True, axes=["_ h ..."] * 3, sizes={"h": [3]})
    assert result, result
    assert sum("grad" in trial.id and trial.status == "pass" for trial in result.trials) >= 5
    assert all(map(torch.equal, qkv, before))


def test_right_on_one_sign() -> None:
    assert "negative" in fills(failed(opdiff.check(torch.clone, torch.relu, torch.rand(9, 9))))


def test_right_on_one_scale() -> None:
    def naive(x: Tensor) -> Tensor:
        return x.exp() / x.exp().sum(-1, keepdim=True)

    assert fills(failed(opdiff.check(naive, softmax, normal(8, 33)))) == {"wide", "large_mean"}


def test_right_on_one_shape_and_shrunk() -> None:
    def first_block(x: Tensor) -> Tensor:
        return x[:, :40].sum(-1)

    def total(x: Tensor) -> Tensor:
        return x.sum(-1)

    assert "Only the examples' sizes" in str(opdiff.check(first_block, total, normal(8, 32)))
    result = opdiff.check(first_block, total, normal(8, 32), axes="rows n", seed=5)
    assert "Shrunk to first_block/f32/1x41/" in str(result)
    options = str(result).split("again: add ")[1].split(" to the call")[0]
    again = opdiff.check(
        first_block, total, normal(8, 32), axes="rows n", **eval(f"dict({options})")
    )
    assert [trial.message for trial in again.trials] == [
        next(trial.message for trial in result.trials if trial.status == "fail")
    ]


@pytest.mark.parametrize("key", [Tensor.data_ptr, lambda x: x.shape, lambda x: float(x[0, 0] > 9)])
def test_a_remembered_answer(key: object) -> None:
    memory = {}

    def remembers(x: Tensor) -> Tensor:
        return memory.setdefault(key(x), softmax(x))

    assert "normal" in fills(failed(opdiff.check(remembers, softmax, normal(8, 33))))


@pytest.mark.parametrize(
    "allocate", [torch.empty_like, lambda x: x.new_empty(x.shape), lambda x: torch.empty(x.shape)]
)
def test_a_stale_buffer(allocate: object) -> None:
    def leaves_a_row(x: Tensor) -> Tensor:
        softmax(x)
        y = allocate(x)
        y[1:] = softmax(x[1:])
        return y

    result = opdiff.check(leaves_a_row, softmax, normal(8, 33))
    assert {trial.cause for trial in result.trials} == {"unwritten output"}


def test_a_stale_buffer_of_numpys() -> None:
    def leaves_one(x: np.ndarray) -> np.ndarray:
        y = np.empty_like(x)
        y[1:] = -x[1:]
        return y

    x = normal(9).numpy()
    assert opdiff.check(np.negative, torch.neg, x)
    assert "unwritten" in opdiff.check(leaves_one, torch.neg, x).trials[0].cause


def test_a_kernel_that_is_wrong_on_a_later_call() -> None:
    seen = []

    def tires(x: Tensor) -> Tensor:
        is_same = bool(seen) and torch.equal(seen[-1], x) and x.is_contiguous()
        seen.append(x.clone())
        return x * (2 if is_same else 1)

    assert any("repeat" in trial for trial in failed(opdiff.check(tires, torch.clone, normal(9))))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_work_left_on_another_stream() -> None:
    side = torch.cuda.Stream()

    def unwaited(x: Tensor) -> Tensor:
        y = torch.empty_like(x)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(50_000_000)
            return y.copy_(x)

    assert "another stream" in str(opdiff.check(unwaited, torch.clone, normal(64).cuda()))


def test_a_changed_input_and_a_write_past_the_end() -> None:
    def overruns(x: Tensor) -> Tensor:
        x.as_strided([x.numel() + 1], [1])[-1] = 0
        return x.relu()

    x = normal(9)
    assert opdiff.check(torch.relu_, torch.relu, x).trials[0].cause == "input changed"
    assert opdiff.check(overruns, torch.relu, x).trials[0].status == "fail"
    assert torch.equal(x, normal(9))


def test_where_the_reference_overwrites_an_input_so_must_the_kernel() -> None:
    assert opdiff.check(torch.relu_, torch.relu_, normal(9))
    assert not opdiff.check(torch.relu, torch.relu_, normal(9))


def test_a_view_is_declined_by_raising_and_failed_by_ignoring_its_strides() -> None:
    def declines(x: Tensor) -> Tensor:
        assert x.is_contiguous()
        return softmax(x)

    def ignores(x: Tensor) -> Tensor:
        return softmax(x.as_strided(x.shape, (x.shape[1], 1)))

    result = opdiff.check(declines, softmax, normal(8, 33))
    assert result and any(trial.status == "skip" for trial in result.trials)
    assert all("x=" in trial for trial in failed(opdiff.check(ignores, softmax, normal(8, 33))))


def test_raising_on_dense_inputs_fails_and_an_interrupt_stops_it() -> None:
    def interrupted(x: Tensor) -> Tensor:
        raise KeyboardInterrupt

    assert "raised ZeroDivisionError" in str(opdiff.check(lambda x: 1 // 0, softmax, normal(3)))
    with pytest.raises(KeyboardInterrupt):
        opdiff.check(interrupted, softmax, normal(3))


def test_indices_stay_valid_at_other_sizes() -> None:
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels) + logits.gather(1, labels[:, None]).sum()

    labels = torch.arange(6) * 3
    assert opdiff.check(loss, loss, normal(6, 17), labels, axes=["n classes", "n"], grad=True)


def test_pins() -> None:
    def scaled(x: Tensor, scale: Tensor) -> Tensor:
        return x * scale

    def by_size(x: Tensor, scale: Tensor) -> Tensor:
        return x * scale.abs()

    x, scale = normal(9), torch.rand(9)
    assert not opdiff.check(by_size, scaled, x, scale)
    for pin in (["scale"], {1: "positive"}, {"scale": torch.rand}, {1: scale * 2}):
        assert opdiff.check(by_size, scaled, x, scale, pin=pin)
    with pytest.raises(ValueError, match="no input 'scal'"):
        opdiff.check(by_size, scaled, x, scale, pin=["scal"])


def square(slope: float) -> object:
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx: object, x: Tensor) -> Tensor:
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx: object, dy: Tensor) -> Tensor:
            return slope * ctx.saved_tensors[0] * dy

    return Square.apply


def test_a_wrong_or_absent_gradient() -> None:
    x = normal(9)
    assert opdiff.check(square(2), torch.square, x, grad=True)
    assert opdiff.check(square(2.001), torch.square, x)
    assert "x.grad" in str(opdiff.check(square(2.001), lambda x: x * x, x, grad=True))
    assert not opdiff.check(lambda x: x.detach().square(), torch.square, x, grad=True)


def test_the_references_own_backward_is_the_specification() -> None:
    def straight_through(x: Tensor) -> Tensor:
        with torch.no_grad():
            shift = x.sin()
        return x + (x.round() - x).detach() + shift

    x = normal(9)
    assert opdiff.check(square(3), square(3), x, grad=True)
    assert not opdiff.check(torch.square, square(3), x, grad=True)
    assert opdiff.check(straight_through, straight_through, x, grad=True)
    assert not opdiff.check(lambda x: x.round() + x.sin(), straight_through, x, grad=True)


def test_the_gradients_of_parameters_are_judged() -> None:
    class Frozen(nn.Linear):
        def forward(self, x: Tensor) -> Tensor:
            return F.linear(x, self.weight, self.bias.detach())

    reference, kernel = nn.Linear(5, 3), Frozen(5, 3)
    kernel.load_state_dict(reference.state_dict())
    assert opdiff.check(lambda x: reference(x), reference, normal(4, 5), grad=True)
    assert "bias.grad" in str(opdiff.check(kernel, reference, normal(4, 5), grad=True))
    assert reference.weight.grad is None


def test_a_compiled_kernel_runs_compiled() -> None:
    def wrong_compiler(graph: object, inputs: object) -> object:
        return lambda *xs: [y * 1.01 for y in graph(*xs)]

    assert opdiff.check(torch.compile(softmax, backend="aot_eager"), softmax, normal(4, 9))
    torch.compiler.reset()
    assert not opdiff.check(torch.compile(softmax, backend=wrong_compiler), softmax, normal(4, 9))


def test_an_overwritten_input_has_its_views_and_guards() -> None:
    def doubles(x: Tensor) -> Tensor:
        return x.mul_(2)

    def ignores_strides(x: Tensor) -> Tensor:
        x.as_strided([x.numel()], [1]).mul_(2)
        return x

    x = normal(4, 4)
    assert opdiff.check(doubles, doubles, x, grad=True)
    assert opdiff.check(lambda x: np.multiply(x, 2, out=x), doubles, x.numpy())
    assert all("x=" in trial for trial in failed(opdiff.check(ignores_strides, doubles, x)))


def test_a_parameter_that_is_read_needs_its_gradient_and_others_are_named() -> None:
    layer, x = nn.Linear(4, 4), normal(4, 4)
    result = opdiff.check(
        lambda x: F.linear(x, layer.weight, layer.bias.detach()), layer, x, grad=True
    )
    assert result.status == "fail" and "bias.grad" in str(result)
    twin = copy.deepcopy(layer)
    assert "no trainable weight, bias" in str(opdiff.check(lambda x: twin(x), layer, x, grad=True))
    twin.bias.requires_grad_(False)
    assert "no trainable bias" in str(opdiff.check(twin, layer, x, grad=True))


class Marks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, x: Tensor) -> tuple:
        other = x * 3
        ctx.mark_dirty(x.mul_(2))
        ctx.mark_non_differentiable(other)
        return x, other

    @staticmethod
    def backward(ctx: object, dy: Tensor, other: Tensor) -> Tensor:
        return dy * 5 + other


def marked(x: Tensor) -> Tensor:
    y = x.clone()
    return Marks.apply(y)[1] + y


def unseen_write(x: Tensor) -> Tensor:
    y = x * 2
    with torch.no_grad():
        y.clamp_(-1, 1)
    y.detach().mul_(3)
    return y


@pytest.mark.parametrize(
    "reference",
    [
        marked,
        unseen_write,
        lambda x: checkpoint(torch.sin, x, use_reentrant=False),
    ],
)
def test_autograds_finer_points_are_traced(reference: object) -> None:
    assert opdiff.check(reference, reference, normal(9), grad=True)
    assert not opdiff.check(
        lambda x: reference(x).detach() + 0 * x, reference, normal(9), grad=True
    )


def test_sizes_that_the_reference_refuses_are_skipped() -> None:
    def top(x: Tensor) -> Tensor:
        return x.topk(2).values

    result = opdiff.check(top, top, normal(4, 4), axes="m n")
    assert result and any("reference refuses" in trial.message for trial in result.trials)
    assert not opdiff.check(lambda x: 2 * top(x), top, normal(4, 4), axes="m n")


def test_inputs_have_the_examples_order_of_axes() -> None:
    def only_channels_last(x: Tensor) -> Tensor:
        assert x.is_contiguous(memory_format=torch.channels_last)
        return x.sin()

    x = normal(2, 4, 3, 3).to(memory_format=torch.channels_last)
    with torch.inference_mode():
        assert opdiff.check(only_channels_last, torch.sin, x, grad=True)
