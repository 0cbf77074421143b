"""Three Triton kernels. Each has a bug that `bug=True` switches on."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def softmax_kernel(
    x: tl.tensor, y: tl.tensor, row_stride: int, n: int, BLOCK: tl.constexpr, BUG: tl.constexpr
) -> None:
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    # The bug: lanes past the end count as zeros. It hides where n is a power of two.
    filler = 0.0 if BUG else -float("inf")
    values = tl.load(x + row * row_stride + columns, columns < n, filler).to(tl.float32)
    weights = tl.exp(values - tl.max(values, 0))
    tl.store(y + row * n + columns, weights / tl.sum(weights, 0), columns < n)


def softmax(x: Tensor, bug: bool = False) -> Tensor:
    if x.stride(1) != 1:
        raise ValueError("the rows must be contiguous")
    rows, n = x.shape
    y = x.new_empty(x.shape)
    softmax_kernel[(rows,)](x, y, x.stride(0), n, triton.next_power_of_2(n), bug)
    return y


@triton.jit
def matmul_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: int,
    n: int,
    k: int,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    start = 0
    # The bug: a last, partial tile is dropped.
    while start + (BLOCK - 1 if BUG else 0) < k:
        inner = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
        start += BLOCK
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def matmul(a: Tensor, b: Tensor, block: int = 32, bug: bool = False) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    grid = triton.cdiv(m, block), triton.cdiv(n, block)
    matmul_kernel[grid](a.contiguous(), b.contiguous(), c, m, n, k, block, bug)
    return c


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    y: tl.tensor,
    n: int,
    scale: float,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
    BUG: tl.constexpr,
) -> None:
    head = tl.program_id(1) * n * D + tl.arange(0, D)[None, :]
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    queries = tl.load(q + head + rows * D, rows < n, 0.0)
    top = tl.full((BLOCK, 1), -float("inf"), tl.float32)
    mass = tl.zeros((BLOCK, 1), tl.float32)
    total = tl.zeros((BLOCK, D), tl.float32)
    start = 0
    while start <= tl.program_id(0) * BLOCK:
        keys = start + tl.arange(0, BLOCK)[:, None]
        tile = tl.load(k + head + keys * D, keys < n, 0.0)
        scores = tl.dot(queries, tl.trans(tile), input_precision="ieee") * scale
        scores = tl.where(tl.trans(keys) <= rows, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1, keep_dims=True))
        weights, shrink = tl.exp(scores - higher), tl.exp(top - higher)
        mass = mass * shrink + tl.sum(weights, 1, keep_dims=True)
        # The bug: earlier tiles are not rescaled. It hides while all keys fit in one tile.
        total = total if BUG else total * shrink
        tile = tl.load(v + head + keys * D, keys < n, 0.0)
        total = tl.dot(weights.to(tile.dtype), tile, total, input_precision="ieee")
        top = higher
        start += BLOCK
    tl.store(y + head + rows * D, total / mass, rows < n)


def attention(q: Tensor, k: Tensor, v: Tensor, bug: bool = False) -> Tensor:
    """Causal, on [heads, n, d]."""
    heads, n, d = q.shape
    y = torch.empty(q.shape, dtype=q.dtype, device=q.device)
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    attention_kernel[triton.cdiv(n, 32), heads](q, k, v, y, n, d**-0.5, d, 32, bug)
    return y
