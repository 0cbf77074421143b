"""judge, assert_matches and prepare: arrays, results and errors."""

import array
import threading
import time
from collections import namedtuple

import ml_dtypes
import numpy as np
import opdiff
import pytest
import torch
import torch.nn.functional as F

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def normal(*shape: int, dtype: torch.dtype = torch.float32, seed: int = 0) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def softmax(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, -1)


def causal(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_attention_passes_and_a_small_error_fails(dtype: torch.dtype) -> None:
    qkv = [normal(2, 2, 67, 32, dtype=dtype, seed=seed) for seed in range(3)]
    result = opdiff.judge(causal(*qkv), causal, *qkv)
    assert (result.status, result.blind) == ("pass", 0)
    assert 0 < result.resolution < 0.02
    wrong = opdiff.judge(causal(*qkv) * (1 + 2 * result.resolution), causal, *qkv)
    assert not wrong and wrong.status == "fail"


def test_a_failure_prints_as_the_runners_message() -> None:
    x = normal(8, 33)
    y = softmax(x)
    y[3, 5] *= 1.01
    with pytest.raises(AssertionError, match=r"FAIL  softmax/f32/8x33/given/dense\n.*at \[3, 5\]"):
        opdiff.assert_matches(y, softmax, x)
    assert opdiff.judge(y, softmax, x).worst_ratio > 100


def test_a_check_that_cannot_fail_is_no_pass() -> None:
    def cancels(x: torch.Tensor) -> torch.Tensor:
        return (x + 1e9) - 1e9

    x = normal(64)
    assert opdiff.judge(cancels(x), cancels, x).status == "inconclusive"
    with pytest.raises(AssertionError, match="INCONCLUSIVE|inconclusive"):
        opdiff.assert_matches(cancels(x), cancels, x)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda y: y[0], "is f32.33., and should be f32.8x33."),
        (lambda y: y.double(), "is f64.8x33., and should be f32.8x33."),
        (lambda y: (y, y), r"has out\[0\], out\[1\], and the reference's has out"),
        (lambda y: None, "has nothing"),
        (lambda y: 1.5, "is a float"),
    ],
)
def test_nothing_is_broadcast_or_rounded(change: object, words: str) -> None:
    x = normal(8, 33)
    with pytest.raises(AssertionError, match=words):
        opdiff.assert_matches(change(softmax(x)), softmax, x)


def test_tuples_and_dicts_are_matched_by_place_and_key() -> None:
    Pair = namedtuple("Pair", "top size")

    def reference(xs: dict, scale: float) -> dict:
        return {"a": xs["x"].exp() * scale, "b": Pair(xs["y"].max(0), 3), "c": None}

    xs = {"x": normal(5), "y": normal(4, 3)}
    right = reference(xs, 2.0)
    assert opdiff.judge({"b": list(right["b"]), "a": right["a"]}, reference, xs, 2.0)
    assert "is 4, and not 3" in str(
        opdiff.judge(right | {"b": (xs["y"].max(0), 4)}, reference, xs, 2.0)
    )
    wrong = right | {"b": (xs["y"].min(0), 3)}
    assert "out['b'][0][0]" in str(opdiff.judge(wrong, reference, xs, 2.0))


class OnlyDlpack:
    def __init__(self, x: torch.Tensor) -> None:
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.T.contiguous().T,
        lambda x: x.requires_grad_(),
        lambda x: x.numpy()[::-1].copy()[::-1],
        lambda x: x.numpy().astype(">f4"),
        lambda x: np.broadcast_to(x.numpy(), x.shape),
        lambda x: memoryview(array.array("f", x.flatten().tolist())).cast("B").cast("f", x.shape),
        OnlyDlpack,
    ],
)
def test_arrays_come_in_any_form(form: object) -> None:
    x = normal(4, 9)
    assert opdiff.judge(form(softmax(x)), softmax, form(x.clone()))
    assert not opdiff.judge(form(softmax(x).flip(0)), softmax, form(x.clone()))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_come_from_torch_and_from_ml_dtypes(name: str) -> None:
    def narrow(x: torch.Tensor) -> torch.Tensor:
        return x.to(getattr(torch, name))

    x = normal(50)
    assert opdiff.judge(narrow(x), narrow, x)
    assert opdiff.judge(x.numpy().astype(getattr(ml_dtypes, name)), narrow, x.numpy())
    assert not opdiff.judge(narrow(x * 1.1), narrow, x)


def test_a_contract_is_named_as_for_the_runner() -> None:
    a, b = normal(32, 64), normal(64, 32, seed=1)
    short = [(x.view(torch.int32) + 4096 & -8192).view(torch.float32) for x in (a, b)]
    assert "TF32" in str(opdiff.judge(short[0] @ short[1], torch.matmul, a, b))
    assert opdiff.judge(short[0] @ short[1], torch.matmul, a, b, contract="tf32")
    with pytest.raises(opdiff.Error, match="unknown contract 'tf23'"):
        opdiff.judge(a, torch.clone, a, contract="tf23")


def test_a_result_in_the_place_of_the_reference_is_explained() -> None:
    with pytest.raises(TypeError, match="not its result"):
        opdiff.assert_matches(normal(3), normal(3))


def test_a_prepared_reference_keeps_its_own_inputs() -> None:
    x = normal(8, 33)
    right, prepared = softmax(x), opdiff.prepare(softmax, x)
    x.zero_()
    assert [bool(prepared.judge(y)) for y in (right, softmax(x), right)] == [True, False, True]


def test_other_threads_run_while_it_judges() -> None:
    qkv = [normal(1, 2, 256, 64, dtype=torch.bfloat16, seed=seed) for seed in range(3)]
    prepared, y = opdiff.prepare(causal, *qkv), causal(*qkv)
    judging = threading.Thread(target=prepared.judge, args=[y])
    judging.start()
    turns = 0
    while judging.is_alive():
        turns += 1
        time.sleep(0)
    # With the GIL held, this thread would get a turn or two.
    assert turns > 100


def test_a_notebook_shows_the_heat_map_and_text_stays_text() -> None:
    def reference(x: torch.Tensor) -> dict:
        return {"<b>": x.exp()}

    x = normal(4, 8)
    y = x.exp()
    y[1, 2] = 100
    page = opdiff.judge({"<b>": y}, reference, x)._repr_html_()
    assert "<b>" not in page and "&lt;b&gt;" in page
    assert (
        page.count("<rect") == 32
        and '<rect x="2" y="1" width="1" height="1" fill="#800026"' in page
    )
