"""Runs opdiff and PyTorch on the same work, one after the other, and prints ratios of CPU time.

python bench/compare.py [sweeps] [checks] [growth]
"""

import statistics
import subprocess
import sys
from pathlib import Path

import peer
import torch

BIN = Path(__file__).resolve().parent.parent / "build" / "bin"


def cost(*words: str) -> tuple[float, float]:
    """The CPU seconds of a call of the runner, workers included, and its largest process in MiB."""
    # A child of this process would start with PyTorch's memory as its peak.
    command = ["/usr/bin/time", "--format", "%U %S %M", str(BIN / "runner"), *words]
    errors = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    user, system, kibibytes = map(float, errors.splitlines()[-1].split())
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
    parts = {"sweeps": sweeps, "checks": checks, "growth": growth}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    torch.set_num_threads(1)
    build = f"{torch.backends.cpu.get_cpu_capability()}, MKL {torch.backends.mkl.is_available()}"
    print(f"PyTorch {torch.__version__}, {build}, one thread")
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
