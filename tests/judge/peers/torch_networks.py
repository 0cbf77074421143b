"""The ops of language and vision models that opdiff and PyTorch both have."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_ops import Call, Fixed, between, indices


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.to(torch.promote_types(x.dtype, torch.float32)).chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def functions(rows: int, n: int) -> Iterator[Call]:
    shape = (rows, n)
    for op in ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"]:
        yield Call(op, [shape], getattr(torch, op))
    yield Call("atan2", [shape, shape], torch.atan2)
    for op, function in [("mish", F.mish), ("selu", F.selu), ("hard_sigmoid", F.hardsigmoid)]:
        yield Call(op, [shape], function)
    words = Fixed(lambda _: torch.randint(-128, 128, shape, dtype=torch.int8))
    counts = Fixed(lambda _: torch.randint(8, shape, dtype=torch.int8))
    for op in ["bitwise_and", "bitwise_or", "bitwise_xor"]:
        yield Call(op, [words, words], getattr(torch, op))
    yield Call("bitwise_not", [words], torch.bitwise_not)
    yield Call("shift_left", [words, counts], torch.bitwise_left_shift)
    yield Call("shift_right", [words, counts], torch.bitwise_right_shift)
    yield Call("flip", [shape], lambda x: x.flip(-1))
    yield Call("tril", [shape], lambda x: x.tril(2), {"diagonal": 2})
    yield Call("triu", [shape], torch.triu)
    yield Call("cumprod", [(n, rows)], partial(torch.cumprod, dim=-1))
    yield Call("logsumexp", [shape], partial(torch.logsumexp, dim=-1))
    equation = "ik,bjk->bji"
    yield Call(
        "einsum", [shape, (2, 5, n)], partial(torch.einsum, equation), {"equation": equation}
    )


def language(rows: int, n: int) -> Iterator[Call]:
    shape = (rows, n)
    yield Call("sort", [shape], torch.sort)
    yield Call("sort", [shape], partial(torch.sort, stable=True), {"stable": 1})
    yield Call("topk", [shape], lambda x: x.topk(5), {"k": 5})
    yield Call("glu", [shape, shape], lambda gate, up: F.silu(gate) * up)
    yield Call("rope", [(2, rows, 2 * n), between(-1, 1, rows, n), between(-1, 1, rows, n)], rope)
    yield Call(
        "add_rms_norm",
        [shape, shape, (n,)],
        lambda x, r, g: (F.rms_norm(x + r, (n,), g, 1e-5), x + r),
    )
    yield Call(
        "grouped_matmul",
        [(3, n, 7), indices(3, rows), shape],
        lambda w, experts, x: (x @ w)[experts, torch.arange(rows)],
    )
    yield Call(
        "cross_entropy",
        [shape, indices(3, rows)],
        partial(F.cross_entropy, reduction="none", ignore_index=1),
        {"ignore_index": 1},
    )
    cached = [(2, 4, rows, 16), (2, 2, 33, 16), (2, 2, 33, 16)]
    seen = torch.ones(rows, 33, dtype=torch.bool).tril(33 - rows).triu(33 - rows - 6)
    yield Call(
        "attention",
        [*cached],
        partial(F.scaled_dot_product_attention, attn_mask=seen, enable_gqa=True),
        {"causal": 1, "corner": "bottom_right", "window": [6, 0]},
    )


def windows(c: int, side: int) -> Iterator[Call]:
    for axes in [1, 2, 3]:
        image = (2, c, *[side * 5, side, side // 2 + 1][axes - 1 : axes] * axes)
        taps = (3,) * axes
        sliding = {"stride": [2] * axes, "padding": [1] * 2 * axes}
        yield Call(
            f"conv{axes}d",
            [image, (6, c, *taps)],
            partial(getattr(F, f"conv{axes}d"), stride=2, padding=1),
            sliding,
        )
        yield Call(
            f"conv_transpose{axes}d",
            [image, (c, 3, *taps)],
            partial(
                getattr(F, f"conv_transpose{axes}d"),
                stride=2,
                padding=1,
                output_padding=1,
                groups=2,
            ),
            sliding | {"output_padding": [1] * axes, "groups": 2},
        )
        yield Call(
            "max_pool_with_indices",
            [image],
            partial(
                getattr(F, f"max_pool{axes}d"),
                kernel_size=2,
                padding=1,
                dilation=2,
                return_indices=True,
            ),
            sliding | {"kernel": [2] * axes, "dilation": [2] * axes},
        )
        for op in ["adaptive_avg_pool", "adaptive_max_pool"]:
            pool = partial(getattr(F, f"{op}{axes}d"), output_size=3)
            yield Call(op, [image], pool, {"size": taps})
    yield Call(
        "group_norm",
        [(2, c, side, 5), (c,), (c,)],
        lambda x, g, b: F.group_norm(x, 2, g, b),
        {"groups": 2},
    )


def resampling(c: int, side: int) -> Iterator[Call]:
    image = (2, c, side, side + 2)
    size = {"size": [2 * side - 3, side - 1]}
    modes: list[tuple[dict[str, Any], dict[str, Any]]] = [
        (
            {"mode": "nearest"},
            {"mode": "nearest", "coordinates": "asymmetric", "rounding": "floor"},
        ),
        ({"mode": "nearest-exact"}, {"mode": "nearest"}),
        ({"mode": "bilinear"}, {}),
        ({"mode": "bilinear", "align_corners": True}, {"coordinates": "align_corners"}),
        ({"mode": "bicubic"}, {"mode": "cubic"}),
    ]
    for theirs, ours in modes:
        yield Call("resize", [image], partial(F.interpolate, **size, **theirs), size | ours)
    grid = between(-1.3, 1.3, 2, 5, side, 2)
    for mode, padding, aligned in [
        ("bilinear", "zeros", False),
        ("bilinear", "reflection", True),
        ("nearest", "border", False),
        ("bicubic", "reflection", False),
    ]:
        yield Call(
            "grid_sample",
            [image, grid],
            partial(F.grid_sample, mode=mode, padding_mode=padding, align_corners=aligned),
            {"mode": mode.removeprefix("bi"), "padding": padding, "align_corners": aligned},
        )


def network_calls(large: bool) -> Iterator[Call]:
    rows, n = (3, 1027) if large else (8, 33)
    yield from functions(rows, n)
    yield from language(rows, n)
    yield from windows(*((16, 13) if large else (4, 7)))
    yield from resampling(*((3, 61) if large else (4, 7)))
