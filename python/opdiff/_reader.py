"""Reads graph files and models in a process of its own.

ONNX needs protobuf, and two versions of that in one process crash it. PyTorch may bring another.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from functools import cache

from . import _core

Read = tuple[_core.Graph, list[str], list[str], list[str]]
"""A graph, and the names of its inputs, its outputs and its nodes."""

TURN = threading.Lock()


def read_here(path: str, names: list[str] | None, tensors: Sequence[_core.Tensor]) -> Read:
    from . import _files

    file = _files.open_graph(path)
    names = file.inputs if names is None else names
    if len(tensors) != len(names) or sorted(names) != sorted(file.inputs):
        raise TypeError(f"{path} takes {', '.join(file.inputs)}: in this order, or in one dict")
    graph, nodes = file.graph(dict(zip(names, tensors, strict=True)))
    return graph, names, file.outputs, nodes


def serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        try:
            answer = pickle.dumps(read_here(*request))
        except (_core.Error, TypeError) as error:
            answer = pickle.dumps(error)
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()


@cache
def reader(parent: int) -> subprocess.Popen[bytes]:
    program = f"import sys; sys.path = {sys.path!r}; from opdiff._reader import serve; serve()"
    pipe = subprocess.PIPE
    process = subprocess.Popen([sys.executable, "-c", program], stdin=pipe, stdout=pipe)
    atexit.register(process.kill)
    return process


def read_graph(path: str, names: list[str] | None, tensors: Sequence[_core.Tensor]) -> Read:
    """With no `names`, the tensors are in the order of the file's inputs."""
    with TURN:
        process = reader(os.getpid())
        assert process.stdin and process.stdout
        try:
            pickle.dump((os.path.abspath(path), names, tensors), process.stdin)
            process.stdin.flush()
            answer: Read | Exception = pickle.load(process.stdout)
        except BaseException:
            process.kill()
            reader.cache_clear()
            raise
    if isinstance(answer, Exception):
        raise answer
    return answer
