"""Backends that are written in Python, under the runner."""

import json
import os
import subprocess
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/python_backend/numpy_backend.py"
SAMPLE = ["--filter", "mul/f32/8x257*/normal/*"]


def runner(folder: Path, *words: object) -> tuple[int, str]:
    program = Path(os.environ["PYTHONPATH"]).parents[1] / "bin/runner"
    run = subprocess.run([program, *map(str, words)], cwd=folder, capture_output=True, text=True)
    return run.returncode, run.stdout + run.stderr


def with_change(folder: Path, old: str, new: str, *words: object) -> tuple[int, str]:
    assert old in EXAMPLE.read_text()
    (folder / "mine.py").write_text(EXAMPLE.read_text().replace(old, new))
    return runner(folder, *words, "--plugin", "mine.py", "--backends", "mine")


def test_the_example_passes_and_a_wrong_kernel_is_shrunk(tmp_path: Path) -> None:
    assert with_change(tmp_path, "", "", *SAMPLE)[0] == 0
    status, output = with_change(tmp_path, "np.multiply", "np.add", *SAMPLE, "--out", "bugs")
    assert status == 1 and "Shrunk to mul(" in output
    assert runner(tmp_path, "replay", *tmp_path.glob("bugs/*"), "--plugin", "mine.py")[0] == 1


def test_a_node_that_only_moves_elements_becomes_a_view(tmp_path: Path) -> None:
    def status(*nodes: dict) -> int:
        inputs = [{"name": "x", "shape": [4, 6]}]
        graph = {"format": 1, "inputs": inputs, "nodes": nodes, "outputs": nodes[-1]["outputs"]}
        (tmp_path / "g.json").write_text(json.dumps(graph))
        return with_change(tmp_path, "", "", "check", "g.json", "--filter", "*/normal/dense")[0]

    turn = {"op": "transpose", "inputs": "x", "outputs": "t"}
    assert status(turn, {"op": "matmul", "inputs": ["x", "t"], "outputs": "y"}) == 0
    assert status(turn) == 3


def test_a_crash_keeps_the_assertion_and_the_call(tmp_path: Path) -> None:
    crash = (
        "lambda *_: (print('x.c:7: ASSERT(n) failed' + '\\n  frame' * 500, flush=True), os.abort())"
    )
    old = 'KERNELS = {"add": np.add, "mul": np.multiply'
    new = f'import os\nKERNELS = {{"mul": {crash}'
    words = ["--filter", "mul/f32/8x257/normal/dense", "--json", "r.json"]
    assert with_change(tmp_path, old, new, *words)[0] == 1
    (result,) = json.loads((tmp_path / "r.json").read_text())["results"]
    assert result["status"] == "crash" and "signal 6" in result["message"]
    assert "x.c:7: ASSERT(n) failed" in result["message"]
    assert "call: mul f32[8x257]{257,1}:dense" in result["message"]


def test_an_exclusive_device_gets_one_process_at_a_time(tmp_path: Path) -> None:
    exclusive = """class NumPy(Backend):
    is_exclusive = True

    def __init__(self):
        import fcntl, signal
        signal.alarm(5)
        fcntl.flock(lock := open("device", "w"), fcntl.LOCK_EX)
        signal.alarm(0)
        self.lock = lock
        print("a new process", flush=True)
"""
    words = [
        "--jobs",
        4,
        "--filter",
        "mul/f32/*",
        "--filter",
        "add/f32/*",
        "--filter",
        "matmul/f32/*",
    ]
    status, output = with_change(tmp_path, "class NumPy(Backend):", exclusive, *words)
    assert status == 0 and output.count("a new process") == 1


@pytest.mark.parametrize(
    ("old", "new", "words", "status", "message"),
    [
        ("import numpy", "import nothing_like_it", [], 3, "No module named 'nothing_like_it'"),
        ("class NumPy(Backend)", "class NumPy", [], 2, "must define one subclass of Backend"),
        ("", "", ["--set", "mine.speed=9"], 2, "unknown setting 'speed'"),
        ("np.multiply", "None", [], 1, "TypeError: 'NoneType' object is not callable"),
    ],
)
def test_errors_name_their_cause(
    tmp_path: Path, old: str, new: str, words: list, status: int, message: str
) -> None:
    got, output = with_change(tmp_path, old, new, *SAMPLE, *words)
    assert got == status and message in output


def test_torch_takes_gradients_through_autograd_and_its_failures_replay(tmp_path: Path) -> None:
    words = [
        "--backends",
        "torch",
        "--no-known",
        "--filter",
        "expm1/f32/*/wide/grad",
        "--out",
        "bugs",
    ]
    status, output = runner(tmp_path, *words)
    assert status == 1 and "PyTorch with autograd" in output
    assert runner(tmp_path, "replay", *tmp_path.glob("bugs/*"), "--no-known")[0] == 1
