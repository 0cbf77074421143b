"""PyTorch's own samples, with each op as its own reference. docs/findings.md has what they show."""

from collections import Counter
from collections.abc import Iterator

import opdiff
import pytest
import torch
from opdiff._arrays import arrays_in, is_torch, mapped
from torch.testing._internal.common_methods_invocations import op_db

pytestmark = pytest.mark.filterwarnings("ignore")

MOST_ELEMENTS = 100_000
# Their results are not defined, or they need a GPU, or a storage that a copy does not have.
LEFT_OUT = ("empty", "new_empty", "resize_", "jiterator", "as_strided.partial", "sparse.")

# In bf16 on a CPU, these round between their steps.
ROUND_TWICE = """
    _batch_norm_with_update _native_batch_norm_legit _unsafe_masked_index_put_accumulate addbmm
    addmm addr arange cross grid_sampler_2d grid_sampler_3d linspace linspace.tensor_overload
    log_softmax logit logspace logspace.tensor_overload logsumexp rsqrt softmax xlogy
    nn.functional.adaptive_avg_pool3d nn.functional.batch_norm nn.functional.binary_cross_entropy
    nn.functional.cross_entropy nn.functional.grid_sample nn.functional.instance_norm
    nn.functional.interpolate.area nn.functional.interpolate.linear
    nn.functional.interpolate.trilinear nn.functional.mse_loss nn.functional.soft_margin_loss
    nn.functional.softmin index_reduce.mean index_reduce.prod prod linalg.cross masked.log_softmax
    masked.logsumexp masked.prod masked.softmax masked.softmin nanmean nansum
    nn.functional.embedding_bag nn.functional.huber_loss special.xlog1py
""".split()
# These give NaN where the quotient overflows.
OVERFLOW = ["fmod", "remainder", "__rmod__"]


def in_dtype(tree: object, old: torch.dtype, new: torch.dtype) -> object:
    def changed(x: object) -> object:
        return x.to(new) if is_torch(x) and x.dtype == old else new if x is old else x

    return mapped(changed, tree)


def statuses(entry: object, dtype: torch.dtype, most: int) -> Iterator[str]:
    def op(first: object, args: tuple, kwargs: dict) -> object:
        return entry.op(first, *args, **kwargs)

    def run(inputs: object) -> object:
        return op(*mapped(lambda x: x.clone() if is_torch(x) else x, inputs))

    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", dtype))
    for sample in samples[:: max(len(samples) // most, 1)]:
        inputs = sample.input, sample.args, sample.kwargs
        if sum(x.numel() for x in arrays_in(inputs).values() if is_torch(x)) > MOST_ELEMENTS:
            continue
        try:
            result = opdiff.judge(run(inputs), op, *inputs)
        except opdiff.Unsupported:
            yield "unsupported"
            continue
        if result.status != "fail":
            yield result.status
            continue
        # A finding is one where PyTorch disagrees with itself: in a wider dtype it is right.
        is_listed = entry.full_name in OVERFLOW + ROUND_TWICE * (dtype == torch.bfloat16)
        wide = torch.float64 if entry.full_name in OVERFLOW else torch.float32
        wider = in_dtype(run(in_dtype(inputs, dtype, wide)), wide, dtype)
        second = opdiff.judge(wider, op, *inputs)
        if not is_listed or second.status == "fail":
            print(f"@ {entry.full_name} {dtype}, when wider: {second.status}\n{result}")
        yield "finding" if is_listed and second.status != "fail" else "fail"


def judged_entries(entries: list, most: int) -> int:
    counts = {
        entry.full_name: Counter(
            status
            for dtype in (torch.float32, torch.bfloat16)
            if dtype in entry.supported_dtypes("cpu")
            for status in statuses(entry, dtype, most)
        )
        for entry in entries
        if not entry.full_name.startswith(LEFT_OUT)
    }
    judged = sum(count["pass"] > 0 for count in counts.values())
    print(f"{judged} of {len(entries)} entries are judged: {sum(counts.values(), Counter())}")
    print("With findings:", *(name for name, count in counts.items() if count["finding"]))
    assert not [name for name, count in counts.items() if count["fail"]]
    return judged


def test_a_sample() -> None:
    assert judged_entries(op_db, 2) >= 400


def test_every_one() -> None:
    assert judged_entries(op_db, 10_000) >= 400
