"""opdiff under pytest."""

import subprocess
import sys
from pathlib import Path

SUITE = """
import numpy as np, opdiff
GRAPH = "graph.json"
x = np.linspace(-1, 1, 12, dtype="f4")
def test_matches():
    opdiff.assert_matches(x, GRAPH, x)
def test_check():
    assert opdiff.check(np.abs, GRAPH, x)
def test_right():
    assert opdiff.check(np.negative, GRAPH, x)
"""
GRAPH = """{"format": 1, "inputs": [{"name": "x", "shape": [12]}],
            "nodes": [{"op": "neg", "inputs": "x", "outputs": "y"}], "outputs": "y"}"""


def pytest_in(folder: Path, *options: str) -> str:
    (folder / "test_suite.py").write_text(SUITE)
    (folder / "graph.json").write_text(GRAPH)
    command = [sys.executable, "-m", "pytest", "-p", "opdiff.pytest_plugin", *options]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return run.stdout + run.stderr


def test_failures_show_our_message_and_none_of_our_frames(tmp_path: Path) -> None:
    output = pytest_in(tmp_path, "--opdiff-seed", "7", "--opdiff-html", "report.html")
    assert "2 failed, 1 passed" in output
    assert "FAIL  graph/f32/12/given/dense" in output
    assert "again: add seed=7, only='absolute/f32/12/given/dense'" in output
    assert "_judge.py" not in output and "_check.py" not in output
    assert "negative/f32/12/wide/dense" in (tmp_path / "report.html").read_text()


def test_the_report_replaces_no_other_file(tmp_path: Path) -> None:
    assert "--opdiff-html:" in pytest_in(tmp_path, "--opdiff-html", "test_suite.py")
    assert (tmp_path / "test_suite.py").read_text() == SUITE
