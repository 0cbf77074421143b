"""Runs ONNX Runtime's own kernels through `runner judge`: as they are, and 1% too large.

    python ort_ops.py build/bin/runner [GLOB]

It exits 1 unless each result is accepted, and each that is too large is rejected.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

random = np.random.default_rng(1)
Inputs = list[np.ndarray | None]
Node = tuple[str, Inputs, str, dict[str, Any]]  # the outputs are letters, with "_" for one left out


def normal(*shape: int) -> np.ndarray:
    return random.standard_normal(shape, dtype=np.float32)


def codes(*shape: int, below: int = 256, dtype: type = np.uint8) -> np.ndarray:
    return random.integers(below, size=shape).astype(dtype)


def scales(*shape: int) -> np.ndarray:
    return np.array(np.abs(normal(*shape)) / 50 + 0.01, np.float32)


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int32)


def fused() -> Iterator[Node]:
    x, row = normal(2, 5, 32), normal(32)
    yield "BiasGelu", [x, row], "y", {}
    yield "FastGelu", [x, row], "y", {}
    yield "QuickGelu", [x], "y", {}
    yield "FusedMatMul", [x, normal(2, 7, 32)], "y", {"alpha": 0.3, "transB": 1}
    yield "FusedMatMul", [x, normal(5, 2, 3)], "y", {"transBatchA": 1, "transA": 1}
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.2, "transB": 1}
    yield "FusedGemm", [x[0], normal(32, 32), row], "y", leaky
    clip = {"activation": "Clip", "activation_params": [-1.0, 6.0]}
    yield (
        "FusedConv",
        [normal(1, 3, 6, 6), normal(4, 3, 3, 3), normal(4), normal(1, 4, 4, 4)],
        "y",
        clip,
    )
    yield "SkipLayerNormalization", [x, normal(2, 5, 32), row, normal(32), normal(32)], "y__s", {}
    yield "SkipSimplifiedLayerNormalization", [x, normal(2, 5, 32), row], "y__s", {"epsilon": 0.1}
    ids = [codes(2, 5, below=n, dtype=np.int32) for n in [9, 2]]
    tables = [normal(n, 32) for n in [9, 6, 2]]
    mask = ints(1, 1, 1, 0, 0, 1, 1, 1, 1, 1).reshape(2, 5)
    yield "EmbedLayerNormalization", [*ids, *tables, row, normal(32), mask], "yms", {}


def quantised() -> Iterator[Node]:
    x = normal(2, 9, 200)
    for bits, level in [(4, 0), (4, 4), (8, 0), (2, 0)]:
        sizes = {"K": 200, "N": 24, "bits": bits, "block_size": 32, "accuracy_level": level}
        weights = [codes(24, 7, 4 * bits), scales(24 * 7)]
        yield "MatMulNBits", [x, *weights], "y", sizes
        zeros = codes(24 * ((7 * bits + 7) // 8))
        yield "MatMulNBits", [x, *weights, zeros, None, normal(24)], "y", sizes
    rows = codes(2, 5, below=9, dtype=np.int64)
    yield (
        "GatherBlockQuantized",
        [codes(9, 32), rows, scales(9, 2), codes(9, 1)],
        "y",
        {"block_size": 32},
    )
    yield "DynamicQuantizeMatMul", [x, codes(200, 8), scales(8), codes(8), normal(8)], "y", {}
    operands = [codes(9, 20), codes(20, 8), scales(), scales(8), codes(), codes(8)]
    yield "MatMulIntegerToFloat", [*operands, normal(8)], "y", {}
    pair = [codes(9, 20), scales(), codes(), codes(9, 20), scales(), codes()]
    yield "QLinearAdd", [*pair, scales() * 2, codes()], "y", {}
    yield "QLinearMul", [*pair, scales() * 9, codes()], "y", {}


def attention() -> Iterator[Node]:
    angles = normal(16, 8)
    tables = [np.cos(angles), np.sin(angles)]
    q, k, v = normal(2, 5, 64), normal(2, 5, 32), normal(2, 5, 32)
    places = codes(2, 5, below=16, dtype=np.int64)
    yield "RotaryEmbedding", [q, places, *tables], "y", {"interleaved": 1}
    partial = {"num_heads": 2, "rotary_embedding_dim": 16}
    yield "RotaryEmbedding", [q, np.array([3]), *tables], "y", partial
    heads = {"num_heads": 4, "kv_num_heads": 2}
    past = [normal(2, 2, 7, 16), normal(2, 2, 7, 16)]
    prompt: Inputs = [q, k, v, None, None, ints(4, 2), ints(5)]
    token: Inputs = [q[:, :1], k[:, :1], v[:, :1], *past, ints(7, 4), ints(8)]
    chunk: Inputs = [q[:1], k[:1], v[:1], past[0][:1], past[1][:1], ints(11), ints(12)]
    for inputs in [prompt, token, chunk]:
        yield "GroupQueryAttention", inputs, "ykv", heads
        options = {"do_rotary": 1, "local_window_size": 3, "softcap": 2.0}
        yield "GroupQueryAttention", [*inputs, *tables], "ykv", heads | options
    packed: Inputs = [normal(2, 1, 128), None, None, *token[3:], None, None, None]
    yield "GroupQueryAttention", [*packed, normal(2, 1, 1, 8), normal(4)], "ykv", heads
    keys = ints(1, 1, 1, 0, 0, 1, 1, 1, 1, 0).reshape(2, 5)
    two = {"num_heads": 2}
    yield (
        "MultiHeadAttention",
        [k, v, normal(2, 5, 32), normal(96), keys, normal(1, 2, 5, 5)],
        "y",
        two,
    )
    yield (
        "MultiHeadAttention",
        [k, v, normal(2, 5, 32), None, None, None, *past],
        "ykv",
        two | {"unidirectional": 1},
    )
    projection = [k, normal(32, 96) / 6, normal(96)]
    yield "Attention", [*projection, ints(5, 3)], "y", two
    yield "Attention", [*projection, None, np.stack(past)], "yp", two | {"unidirectional": 1}


def standard() -> Iterator[Node]:
    for op, gates, option in [
        ("RNN", 1, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("GRU", 3, {}),
        ("LSTM", 4, {}),
    ]:
        weights = [normal(2, gates * 6, 4) / 2, normal(2, gates * 6, 6) / 2, normal(2, gates * 12)]
        inputs = [normal(5, 3, 4), *weights, ints(5, 2, 4), normal(2, 3, 6)]
        more = [normal(2, 3, 6), normal(2, 18)] if op == "LSTM" else []
        attributes = {"hidden_size": 6, "direction": "bidirectional", "clip": 2.0} | option
        yield op, [*inputs, *more], "yhc" if more else "yh", attributes
    for mode in ["nearest", "linear", "cubic"]:
        factors = np.array([1, 1, 1.7, 0.6], np.float32)
        yield "Resize", [normal(1, 3, 37, 50), None, factors], "y", {"mode": mode}
    yield "MaxPool", [normal(2, 3, 5, 6, 7)], "yi", {"kernel_shape": [2, 3, 2], "storage_order": 1}
    image = [codes(1, 4, 7, 7), scales(), codes()]
    yield (
        "QLinearConv",
        [
            *image,
            codes(6, 4, 3, 3),
            scales(6),
            np.full(6, 128, np.uint8),
            scales() * 99,
            codes(),
            codes(6, dtype=np.int32),
        ],
        "y",
        {},
    )


def save_model(path: Path, node: Node, domain: str) -> dict[str, np.ndarray]:
    op, inputs, letters, attributes = node
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if x is not None}
    outputs = [letter.strip("_") for letter in letters]
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for k, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return given


def is_judged_rightly(runner: str, folder: Path, node: Node, domain: str) -> bool:
    model = folder / "model.onnx"
    given = save_model(model, node, domain)
    session = onnxruntime.InferenceSession(model)
    outputs = dict(zip(node[2].replace("_", ""), session.run(None, given), strict=True))
    np.savez(folder / "in.npz", **given)
    # Its sigmoid has an absolute error. See docs/findings.md.
    contract = folder / "contract.json"
    contract.write_text('{"format": 1, "allowances": [{"ops": ["sigmoid"], "absolute": 2e-7}]}')
    y = outputs["y"]
    for expected, result in [(0, y), (1, y * np.float32(1.01) if y.dtype.kind == "f" else y + 1)]:
        np.savez(folder / "out.npz", **(outputs | {"y": result}))
        files = [
            "--input",
            folder / "in.npz",
            "--output",
            folder / "out.npz",
            "--contract",
            contract,
        ]
        done = subprocess.run(
            [runner, "judge", model, *files], capture_output=True, text=True, check=False
        )
        if done.returncode != expected:
            print(node[0], node[3], f"should exit {expected}:", done.stdout, done.stderr)
            return False
    return True


def main(runner: str, glob: str = "*") -> int:
    nodes = [(node, "com.microsoft") for node in [*fused(), *quantised(), *attention()]]
    nodes += [(node, "") for node in standard()]
    with tempfile.TemporaryDirectory() as folder:
        right = [
            is_judged_rightly(runner, Path(folder), *pair)
            for pair in nodes
            if fnmatch(pair[0][0], glob)
        ]
    print(f"ONNX Runtime {onnxruntime.__version__}: {sum(right)} of {len(right)} judged rightly")
    return 0 if right and all(right) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
