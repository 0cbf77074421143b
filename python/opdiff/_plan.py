"""Which trials a kernel gets."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from . import _core

FILLS = ["normal", "positive", "negative", "small_integers", "tiny", "wide", "large_mean"]
LONG_AXIS = 1031
MOST_ELEMENTS = 1 << 18
"""Of all inputs together, for an axis to be tried at `LONG_AXIS`."""


@dataclass(frozen=True)
class Recipe:
    fill: str = "normal"
    """Or "given", for the examples' own values."""
    sizes: tuple[tuple[str, int], ...] = ()
    """Of the named axes that differ from the examples'."""
    view: str = ""
    viewed: int = 0
    """Which array is that kind of view."""
    repeat: bool = False
    grad: bool = False

    def variant(self, names: Sequence[str]) -> str:
        words = [f"{names[self.viewed]}={self.view}" if self.view else "dense"]
        return ",".join(words + ["repeat"] * self.repeat + ["grad"] * self.grad)


class Axes:
    """The names that the user has given to the axes of the examples."""

    def __init__(self, texts: Sequence[str | None] | str, shapes: Sequence[list[int]]) -> None:
        texts = [texts] if isinstance(texts, str) else list(texts) or [None] * len(shapes)
        if len(texts) != len(shapes):
            raise ValueError(f"axes needs a text or None for each of the {len(shapes)} arrays")
        self.examples = shapes
        self.names = list(map(self.parsed, texts, shapes))
        self.sizes: dict[str, int] = {}
        for names, shape in zip(self.names, shapes, strict=True):
            for name, size in zip(names, shape, strict=True):
                if name != "_" and self.sizes.setdefault(name, size) != size:
                    raise ValueError(
                        f"the axis {name!r} is both {self.sizes[name]} and {size} long"
                    )

    @staticmethod
    def parsed(text: str | None, shape: list[int]) -> list[str]:
        names = (text or "...").replace(",", " ").split()
        if "..." in names:
            at = names.index("...")
            names[at : at + 1] = ["_"] * (len(shape) - len(names) + 1)
        if len(names) != len(shape) or "..." in names:
            raise ValueError(f"the axes {text!r} do not suit an example of the shape {shape}")
        return names

    def shapes(self, sizes: Mapping[str, int]) -> list[list[int]]:
        return [
            [sizes.get(name, size) for name, size in zip(names, shape, strict=True)]
            for names, shape in zip(self.names, self.examples, strict=True)
        ]

    def other_sizes(self, name: str) -> list[int]:
        size = self.sizes[name]
        sizes = {1, 3, size - 1, size + 1, 2 * size + 3}
        if sum(map(math.prod, self.shapes({name: LONG_AXIS}))) <= MOST_ELEMENTS:
            sizes.add(LONG_AXIS)
        return sorted(other for other in sizes if other > 0 and other != size)

    def resized(self, recipe: Recipe, name: str, size: int) -> Recipe:
        sizes = {**dict(recipe.sizes), name: size}
        return replace(recipe, sizes=tuple(s for s in sizes.items() if s[1] != self.sizes[s[0]]))


def recipes(axes: Axes, sizes: Mapping[str, Sequence[int]], grad: bool) -> Iterator[Recipe]:
    if unknown := set(sizes) - set(axes.sizes):
        raise ValueError(f"sizes has {sorted(unknown)}, which axes does not name")
    for gradient in (False, True)[: 1 + grad]:
        plain = Recipe(grad=gradient)
        for fill in ["given", *FILLS]:
            yield replace(plain, fill=fill)
        yield replace(plain, repeat=True)
        for name in axes.sizes:
            for size in sizes.get(name, axes.other_sizes(name)):
                resized = axes.resized(plain, name, size)
                yield resized
                # Lanes that are masked with zeros show only where all values have one sign.
                if not gradient:
                    yield replace(resized, fill=("negative", "positive")[size == LONG_AXIS])
        # The kinds of view are dealt out among the arrays, and each array is transposed.
        count = len(axes.examples)
        for turn, kind in enumerate(_core.view_kinds()):
            for viewed in range(count):
                if turn == 0 or (not gradient and (count <= 3 or viewed == turn % count)):
                    yield replace(plain, view=kind, viewed=viewed)
