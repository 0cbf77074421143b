"""Answers backends/python/backend.cpp, in lines of JSON."""

import importlib
import inspect
import json
import mmap
import runpy
import socket
import sys
import traceback
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from . import Argument, Backend, Declined, Gradients, Node, Program, Run, Unavailable

Json = dict[str, Any]


def program_of(given: Json) -> Program:
    types = [(dtype, shape) for dtype, shape in given["types"]]

    def arguments(listed: list[Any]) -> list[Argument]:
        return [Argument(value, *types[value], *place) for value, *place in listed]

    def attributes(named: Json) -> Json:
        return {key: float(x["real"]) if isinstance(x, dict) else x for key, x in named.items()}

    return Program(
        types,
        [Node(op, ins, outs, attributes(named)) for op, ins, outs, named in given["nodes"]],
        arguments(given["inputs"]),
        arguments(given["outputs"]),
        given["gradients"] and Gradients(**given["gradients"], upstream=given["upstream"]),
    )


def backend_in(script: str) -> type[Backend]:
    if script.endswith(".py"):
        sys.path.insert(0, str(Path(script).parent))
        names = runpy.run_path(script, run_name=Path(script).stem)
    else:
        names = vars(importlib.import_module(script))
    own = [x for x in names.values() if inspect.isclass(x) and x.__module__ == names["__name__"]]
    found = [x for x in own if issubclass(x, Backend) and not inspect.isabstract(x)]
    if len(found) != 1:
        raise ValueError(f"{script} must define one subclass of Backend, and has {len(found)}")
    return found[0]


class Server:
    backend: Backend

    def __init__(self, arena: Any) -> None:
        self.arena = arena
        self.runs: dict[int, Run] = {}
        self.handles = count()

    def open(self, settings: dict[str, str], device: int) -> Json:
        script = settings.pop("script")
        try:
            made = backend_in(script)
            known = inspect.signature(made).parameters
            if unknown := [name for name in settings if name not in known]:
                return {"error": f"unknown setting {unknown[0]!r}; it has {list(known) or 'none'}"}
            self.backend = backend = made(**settings)
        except (Unavailable, ModuleNotFoundError) as why:
            return {"unavailable": str(why)}
        backend.device = device
        described = {name: str(getattr(backend, name)) for name in ("version", "isa", "contract")}
        return described | {"devices": list(backend.devices), "is_exclusive": backend.is_exclusive}

    def compile(self, program: Json, unused: list[int]) -> Json:
        for handle in unused:
            del self.runs[handle]
        try:
            self.runs[handle := next(self.handles)] = self.backend.compile(program_of(program))
        except Declined as why:
            return {"declined": str(why)}
        return {"handle": handle, "library": self.backend.library}

    def answer(self, request: Json) -> Json:
        try:
            if "run" in request:
                places = request["buffers"]
                self.runs[request["run"]]([self.arena[at : at + size] for at, size in places])
                return {}
            if "compile" in request:
                return self.compile(request["compile"], request["forget"])
            return self.open(request["open"], request["device"])
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return {"error": f"{type(error).__name__}: {error}\nat {place.filename}:{place.lineno}"}


def main() -> None:
    link = socket.socket(fileno=int(sys.argv[2]))
    server = Server(np.frombuffer(mmap.mmap(int(sys.argv[3]), 0), np.uint8))
    for line in link.makefile("rb"):
        link.sendall(json.dumps(server.answer(json.loads(line))).encode() + b"\n")
