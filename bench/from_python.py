"""Times `assert_matches` beside `assert_close` with a reference in f64, on a small softmax.

PYTHONPATH=build/lib/python build/python/bin/python bench/from_python.py
"""

import timeit
from collections.abc import Callable
from functools import partial

import opdiff
import torch


def milliseconds(work: Callable[[], object]) -> float:
    work()
    return min(timeit.repeat(work, number=200, repeat=5)) * 5


def main() -> None:
    softmax = partial(torch.softmax, dim=-1)
    x = torch.randn(8, 33)
    y = softmax(x)
    ours = milliseconds(lambda: opdiff.assert_matches(y, softmax, x))
    peer = milliseconds(lambda: torch.testing.assert_close(y, softmax(x.double()).float()))
    print(f"assert_matches takes {ours:.2f} ms, {ours / peer:.1f} times assert_close")


if __name__ == "__main__":
    main()
