from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from . import _core

# By a heat map's cell: within the bound, beyond it, a wrong special value, and unwritten.
COLOURS = dict(
    zip(
        ".0123456789",
        "eee f4f4f4 dde5ee b8c9dd fed976 feb24c fc6c35 d7191c 800026 6a3d9a 000".split(),
        strict=True,
    )
)


@dataclass
class Settings:
    """What the package shares with its pytest plug-in."""

    seed: int | None = None
    records: list[_core.Record] | None = None
    """If there is to be a report, all records so far."""
    last_false: str = ""
    """The message of the last result that was tested and found false."""


settings = Settings()


def map_html(heat: _core.HeatMap) -> str:
    cells = "".join(
        f'<rect x="{x}" y="{y}" width="1" height="1" fill="#{COLOURS[cell]}"/>'
        for y, row in enumerate(heat.cells)
        for x, cell in enumerate(row)
    )
    rows, columns = len(heat.cells), len(heat.cells[0])
    return (
        f'<figure><svg viewBox="0 0 {columns} {rows}" width="480" height="{min(12 * rows, 240)}" '
        f'preserveAspectRatio="none" shape-rendering="crispEdges">{cells}</svg>'
        f"<figcaption>Error over bound in output {heat.output}, {heat.shape}, with its last axis "
        "across. Yellow to red is beyond the bound, purple a wrong special value, and black "
        "unwritten.</figcaption></figure>"
    )


class Result:
    """A verdict. It is true only for a pass, and prints as the runner's message."""

    status: str
    """As in a report: "pass", "fail" or "inconclusive"."""
    worst_ratio: float
    """The largest error over its bound."""
    blind: float
    """The share of elements that could not be judged."""
    resolution: float
    """The least relative error of a whole output that would have failed."""
    trials: list[_core.Record]
    """Each has an `id`, a `status`, a `cause` and a `message`."""

    def __init__(self, status: str, trials: Sequence[_core.Record], text: str) -> None:
        deciding = [trial for trial in trials if trial.status == status] or trials
        self.status = status
        self.worst_ratio = max(trial.worst_ratio for trial in trials)
        # The sharpest trial says what could have been caught.
        self.blind = min(trial.blind for trial in deciding)
        self.resolution = min((t.resolution for t in deciding if t.resolution), default=0.0)
        self.trials = list(trials)
        self._text = text
        if settings.records is not None:
            settings.records += trials

    def __bool__(self) -> bool:
        if self.status != "pass":
            settings.last_false = self._text
        return self.status == "pass"

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        maps = next((trial.maps for trial in self.trials if trial.maps), [])
        return f"<pre>{escape(self._text)}</pre>" + "".join(map_html(heat) for heat in maps)
