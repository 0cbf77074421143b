"""PyTorch's own samples, with each op as its own reference. Run as a program, it prints a table."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import opdiff
from opdiff._arrays import is_torch, mapped

DTYPES = [torch.float32, torch.bfloat16]
# Their results are not defined.
UNDEFINED = ("empty", "new_empty", "resize_", "resize_as_")


def results_of(entry: object, dtype: torch.dtype, most: int) -> Iterator[opdiff.Result | Exception]:
    def op(first: object, args: tuple, kwargs: dict) -> object:
        return entry.op(first, *args, **kwargs)

    if entry.name.startswith(UNDEFINED) or dtype not in entry.supported_dtypes("cpu"):
        return
    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", dtype))
    for sample in samples[:: max(len(samples) // most, 1)]:
        inputs = sample.input, sample.args, sample.kwargs
        actual = op(*mapped(lambda x: x.clone() if is_torch(x) else x, inputs))
        try:
            yield opdiff.judge(actual, op, *inputs)
        except opdiff.Unsupported as refusal:
            yield refusal


def main() -> None:
    warnings.simplefilter("ignore")
    judged, total = set(), Counter()
    for entry in op_db:
        if sys.argv[1:] and entry.full_name not in sys.argv[1:]:
            continue
        for dtype in DTYPES:
            counts, first = Counter(), {}
            try:
                for result in results_of(entry, dtype, 1000):
                    status = getattr(result, "status", "unsupported")
                    counts[status] += 1
                    first.setdefault(status, result)
            except Exception as error:
                import traceback

                first["error"] = repr(error)[:300] + str(
                    traceback.extract_tb(error.__traceback__)[-2:]
                )
                counts["error"] += 1
            total += counts
            if counts["pass"]:
                judged.add(entry.full_name)
            for status, result in first.items():
                if status != "pass":
                    print(
                        f"@{status} {entry.full_name} {dtype} {dict(counts)} {result}", flush=True
                    )
    print(len(judged), total)


if __name__ == "__main__":
    main()
