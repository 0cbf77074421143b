"""Runs opdiff and PyTorch on the same work, one after the other, and prints ratios of CPU time.

python bench/compare.py [sweeps] [checks] [verdicts] [growth]
"""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import peer
import torch
from verdicts import works

BIN = Path(__file__).resolve().parent.parent / "build" / "bin"


def cost(*words: str, code: int = 0) -> tuple[float, float]:
    """The CPU seconds of a call of the runner, workers included, and its largest process in MiB."""
    # A child of this process would start with PyTorch's memory as its peak.
    command = ["/usr/bin/time", "--format", "%U %S %M", str(BIN / "runner"), *words]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    if done.returncode != code:
        sys.exit(f"{words} exits {done.returncode}, not {code}:\n{done.stdout}{done.stderr}")
    user, system, kibibytes = map(float, done.stderr.splitlines()[-1].split())
    return user + system, kibibytes / 1024


def check_seconds(op: str, rows: int, columns: int, gradients: bool = False) -> float:
    words = [op, str(rows), str(columns), *["grad"] * gradients]
    return float(subprocess.check_output([BIN / "opdiff_bench", "onednn", *words]))


def sweeps() -> None:
    print("\nsweep of f32 on onednn      opdiff    PyTorch   ratio")
    for op in ("exp", "log", "tanh"):
        ours, memory = cost("sweep", op, "--backends", "onednn", "--jobs", "1")
        theirs = peer.sweep(op)
        print(f"{op:<24}{ours:8.1f} s{theirs:9.1f} s{theirs / ours:8.1f}   {memory:.0f} MiB")


def checks() -> None:
    print("\none check on onednn                  opdiff      PyTorch   ratio")
    ratios = []
    for op in ("add", "softmax", "layer_norm", "matmul"):
        for rows, columns in ((8, 33), (1024, 1024)):
            for gradients in (False, True):
                ours = check_seconds(op, rows, columns, gradients)
                theirs = peer.seconds_of(peer.check(op, rows, columns, gradients))
                ratios.append(theirs / ours)
                name = f"{op} {rows}x{columns}{' grad' * gradients}"
                print(f"{name:<30}{ours * 1e3:10.3f} ms{theirs * 1e3:10.3f} ms{ratios[-1]:8.2f}")
    print(f"{'geometric mean':<56}{statistics.geometric_mean(ratios):8.2f}")


def verdicts() -> None:
    print("\nrunner judge                  opdiff   PyTorch   times    memory      data")
    for work in works():
        output = work.output()
        with tempfile.TemporaryDirectory() as folder:
            ours, memory = cost(*work.save(output, Path(folder)), code=1 if work.spoil else 0)
        theirs = peer.seconds_of(partial(work.compare, output))
        data = sum(x.nbytes for x in [*work.inputs, output]) / 2**20
        times = f"{ours:6.2f} s{theirs:8.2f} s{ours / theirs:8.1f}"
        print(f"{work.name:<28}{times}{memory:6.0f} MiB{data:6.0f} MiB")


def growth() -> None:
    print("\nten times the      costs this many times the CPU time")
    for name, small, large in (
        ("elements", ("softmax", 100, 1000), ("softmax", 1000, 1000)),
        ("nodes", ("chain100", 8, 33), ("chain1000", 8, 33)),
    ):
        print(f"{name:<19}{check_seconds(*large) / check_seconds(*small):.1f}")
    (few, least), (many, most) = (
        cost("fuzz", "--graphs", count, "--backends", "cpu", "--jobs", "1")
        for count in ("500", "5000")
    )
    print(f"{'trials':<19}{many / few:.1f}, and {most:.0f} MiB in place of {least:.0f}")


def main() -> None:
    parts = {"sweeps": sweeps, "checks": checks, "verdicts": verdicts, "growth": growth}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    torch.set_num_threads(1)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    build = f"{torch.backends.cpu.get_cpu_capability()}, MKL {torch.backends.mkl.is_available()}"
    print(f"PyTorch {torch.__version__}, {build}, one thread")
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
