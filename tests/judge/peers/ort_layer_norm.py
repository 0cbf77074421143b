"""Judges ONNX Runtime's LayerNormalization on rows with mean 300 and spread 1.

    python ort_layer_norm.py build/bin/runner

Its exit status is the runner's.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime

MODEL = """
<ir_version: 9, opset_import: ["" : 17]>
layer_norm (float[8, 33] x, float[33] g, float[33] b) => (float[8, 33] y) {
  y = LayerNormalization(x, g, b)
}
"""


def main(runner: str) -> int:
    inputs = {
        "x": np.random.default_rng(1).normal(300, 1, (8, 33)).astype(np.float32),
        "g": np.ones(33, np.float32),
        "b": np.zeros(33, np.float32),
    }
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    y = onnxruntime.InferenceSession(model).run(None, inputs)[0]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "layer_norm.onnx").write_bytes(model)
        np.savez(folder / "in.npz", allow_pickle=False, **inputs)
        np.save(folder / "y.npy", y)
        line = ["judge", "layer_norm.onnx", "--input", "in.npz", "--output", "y.npy"]
        return subprocess.run([Path(runner).resolve(), *line], cwd=folder, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
