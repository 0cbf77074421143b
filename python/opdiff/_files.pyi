from collections.abc import Mapping

from ._core import Graph, Tensor

class GraphFile:
    inputs: list[str]
    outputs: list[str]
    def graph(self, inputs: Mapping[str, Tensor]) -> tuple[Graph, list[str]]:
        """With the names of its nodes."""

def open_graph(path: str) -> GraphFile: ...
