"""A graph file or a model as the reference."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import opdiff
import pytest

X, A = np.random.default_rng(0).normal(size=(2, 4, 7)).astype("f4")


@pytest.fixture
def graph(tmp_path: Path) -> Path:
    inputs = [{"name": name, "shape": ["n", 7]} for name in ("x", "a")]
    nodes = [{"op": "sub", "inputs": ["x", "a"], "outputs": "y"}]
    file = tmp_path / "difference.json"
    file.write_text(json.dumps({"format": 1, "inputs": inputs, "nodes": nodes, "outputs": "y"}))
    return file


def test_inputs_go_in_the_files_order_or_by_name(graph: Path) -> None:
    assert opdiff.judge(X - A, graph, X, A)
    assert opdiff.judge({"y": X - A}, str(graph), {"a": A, "x": X})
    assert not opdiff.judge(A - X, graph, X, A)
    with pytest.raises(TypeError, match="takes x, a"):
        opdiff.judge(X, graph, X)
    with pytest.raises(opdiff.Unsupported, match="'x' is f64, and the graph takes f32"):
        opdiff.judge(X - A, graph, X.astype("f8"), A)


def test_check_varies_a_files_symbols(graph: Path) -> None:
    assert opdiff.check(np.subtract, graph, X, A, axes=["n _", "n _"])
    assert not opdiff.check(
        lambda x, a: x - a[np.arange(len(a)) % 4], graph, X, A, axes=["n _"] * 2
    )


def test_numpy_is_enough(graph: Path) -> None:
    program = f"""
import sys
import numpy, opdiff
x = numpy.ones((2, 7), "f4")
assert opdiff.check(numpy.subtract, {str(graph)!r}, x, x) and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_onnx_model() -> None:
    model = next(Path(__file__).parents[2].glob("build/data/**/test_relu/model.onnx"), None)
    if model is None:
        pytest.skip("ONNX's node tests have not been fetched")
    x = np.random.default_rng(0).normal(size=(3, 4, 5)).astype("f4")
    assert opdiff.judge(np.maximum(x, 0), model, x)
    assert not opdiff.judge(x, model, x)
