"""Runs PyTorch's CPU results and gradients through `runner judge`.

    python pytorch.py build/bin/runner [GLOB...]

A GLOB picks runs by `op/dtype/fill/size`. It exits 1 on an alarm that findings.json lacks.
"""

import json
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_networks import network_calls
from torch_ops import Call, Fixed, Shape, calls

FLOATS = {"f32": torch.float32, "f64": torch.float64, "f16": torch.half, "bf16": torch.bfloat16}
NAMES = {dtype: name for name, dtype in FLOATS.items()}
NAMES |= {torch.int8: "i8", torch.int64: "i64", torch.bool: "bool"}


def normal(shape: Shape) -> Tensor:
    return torch.randn(shape, dtype=torch.float64)


def alternating(shape: Shape) -> Tensor:
    x = normal(shape).abs() + 0.5
    x[..., 1::2] *= -1
    return x


def one_large(shape: Shape) -> Tensor:
    x = normal(shape).abs() * 1e-4
    x[..., 0] = 100
    return x


def special(shape: Shape) -> Tensor:
    odd = torch.tensor([float(x) for x in ["nan", "inf", "-inf", "0", "-0", "1e-40", "1", "-1"]])
    chance = min(0.2, 2 / shape[-1])
    return torch.where(torch.rand(shape) < chance, odd[torch.randint(8, shape)], normal(shape))


FILLS: dict[str, Callable[[Shape], Tensor]] = {
    "normal": normal,
    "positive": lambda shape: normal(shape).abs() + 0.1,
    "wide": lambda shape: normal(shape) * 20,
    "tiny": lambda shape: normal(shape) * 1e-4,
    "offset": lambda shape: normal(shape) + 300,
    "constant": lambda shape: normal((1,)).expand(shape).clone(),
    "sorted": lambda shape: normal(shape).sort().values,
    "integers": lambda shape: torch.randint(-4, 5, shape).double(),
    "alternating": alternating,
    "one_large": one_large,
    "special": special,
}


def array(x: Tensor) -> np.ndarray:
    """bf16 and fp8 go as their bits."""
    x = x.detach().contiguous()
    if x.dtype == torch.bfloat16:
        return x.view(torch.uint16).numpy()
    return (x.view(torch.uint8) if x.is_floating_point() and x.itemsize == 1 else x).numpy()


def save(folder: Path, call: Call, dtype: torch.dtype, fill: str) -> None:
    inputs = {
        f"x{i}": x.make(dtype)
        if isinstance(x, Fixed)
        else FILLS[fill](x).to(dtype).requires_grad_()
        for i, x in enumerate(call.operands)
    }
    made = call.function(*inputs.values())
    y, *others = [made] if isinstance(made, Tensor) else made
    outputs = {"y": y} | {f"y{i + 1}": x for i, x in enumerate(others)}
    graph = {
        "format": 1,
        "inputs": [
            {"name": k, "dtype": NAMES[x.dtype], "shape": x.shape} for k, x in inputs.items()
        ],
        "nodes": [
            {
                "op": call.op,
                "inputs": list(inputs),
                "outputs": list(outputs),
                "attributes": call.attributes,
            }
        ],
        "outputs": list(outputs),
    }
    if y.requires_grad and call.has_gradient:
        leaves = {k + ".grad": x for k, x in inputs.items() if x.requires_grad}
        floats = {k: x for k, x in outputs.items() if x.is_floating_point()}
        upstream = {k + ".grad": normal(x.shape).to(x.dtype) for k, x in floats.items()}
        gradients = torch.autograd.grad(
            [*floats.values()], [*leaves.values()], [*upstream.values()]
        )
        inputs |= upstream
        outputs |= zip(leaves, gradients, strict=True)
    (folder / "graph.json").write_text(json.dumps(graph))
    np.savez(folder / "in.npz", **{k: array(x) for k, x in inputs.items()})
    np.savez(folder / "out.npz", **{k: array(x) for k, x in outputs.items()})


def verdict_of(runner: Path, folder: Path, run: str, findings: list[Any]) -> str:
    def judge(contract: str) -> subprocess.CompletedProcess[str]:
        files = ["graph.json", "--input", "in.npz", "--output", "out.npz"]
        line = [str(runner), "judge", *files, "--contract", contract]
        return subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)

    done = judge("default")
    if done.returncode in (0, 3):
        return "pass" if done.returncode == 0 else "inconclusive"
    ours = [f for f in findings if done.returncode == 1 and re.fullmatch(f["runs"], run)]
    told = done.stdout
    for finding in (f for f in ours if "contract" in f):
        eased = judge(finding["contract"])
        if eased.returncode in (0, 3):
            return str(finding["name"])
        told += eased.stdout
    for finding in ours:
        if "says" in finding and re.search(finding["says"], told):
            return str(finding["name"])
    print(run, done.stdout, done.stderr, flush=True)
    return "ALARM"


def main(runner: str, *globs: str) -> int:
    torch.set_num_threads(1)
    findings = json.loads(Path(__file__).with_name("findings.json").read_text())
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for size, name, fill in product(["small", "large"], FLOATS, FILLS):
            for call in [*calls(size == "large"), *network_calls(size == "large")]:
                run = f"{call.op}/{name}/{fill}/{size}"
                lacking = call.op.endswith("quantize") and name != "f32"
                if lacking or (globs and not any(fnmatch(run, glob) for glob in globs)):
                    continue
                torch.manual_seed(zlib.crc32(run.encode()))
                save(Path(folder), call, FLOATS[name], fill)
                counts[verdict_of(Path(runner).resolve(), Path(folder), run, findings)] += 1
    print(f"PyTorch {torch.__version__}, {counts.total()} runs")
    for verdict, count in counts.most_common():
        print(f"{count:6}  {verdict}")
    return 1 if counts["ALARM"] or not counts["pass"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
