"""Runs a kernel on inputs of opdiff's choosing."""

import glob
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from . import _core
from ._arrays import Array, arrays_in, axis_order, copy_of, is_array, is_torch, type_text
from ._kernel import Call, Library, NumPy, resampled
from ._plan import Axes, Recipe, recipes
from ._reference import (
    ContractName,
    Imported,
    Reference,
    contract_of,
    import_reference,
    name_of,
    trial_id,
)
from ._result import Result, settings

__tracebackhide__ = True

Pin = str | Callable[[tuple[int, ...]], Array] | Array
Pins = Mapping[int | str, Pin] | Iterable[int | str]
MOST_SHRINKING_STEPS = 40


def library_for(arrays: Sequence[Array], grad: bool) -> Library:
    if not arrays:
        raise TypeError("check needs an example of each input, and at least one must be an array")
    if all(map(is_torch, arrays)):
        from ._torch_kernel import Torch

        return Torch()
    if grad or any(map(is_torch, arrays)):
        raise TypeError("all examples must be PyTorch's tensors, or else NumPy's and with no grad")
    return NumPy()


class Checker:
    def __init__(
        self,
        kernel: Callable[..., Any],
        reference: Reference,
        examples: tuple[Any, ...],
        grad: bool,
        contract: ContractName,
        seed: int,
        axes: Sequence[str | None] | str,
        allowed: Mapping[str, Sequence[int]],
        pins: Pins,
    ) -> None:
        self.kernel, self.reference, self.examples, self.seed = kernel, reference, examples, seed
        self.allowed = allowed
        self.arrays = list(arrays_in(examples).values())
        self.library = library_for(self.arrays, grad)
        self.contract = contract_of(contract)
        self.tensors = [copy_of(x) for x in self.arrays]
        self.axes = Axes(axes, [x.shape for x in self.tensors])
        self.imports: dict[tuple[object, bool], tuple[Imported, list[_core.Tensor]]] = {}
        self.names = self.imported(Recipe())[0].input_names
        given = pins if isinstance(pins, Mapping) else dict.fromkeys(pins, "given")
        self.pins = {self.place_of(key): pin for key, pin in given.items()}
        self.other_parameters: list[str] = []
        self.parameters = self.kernel_parameters() if grad else {}

    def place_of(self, key: int | str) -> int:
        if key not in [*self.names, *range(len(self.names))]:
            raise ValueError(f"there is no input {key!r} to pin: they are {self.names}, from 0")
        return self.names.index(key) if isinstance(key, str) else key

    def imported(self, recipe: Recipe) -> tuple[Imported, list[_core.Tensor]]:
        """With the examples' values, repeated to the recipe's sizes."""
        key = recipe.sizes, recipe.grad
        if key not in self.imports:
            shapes = self.axes.shapes(dict(recipe.sizes))
            tensors = [resampled(x, s, None, 0) for x, s in zip(self.tensors, shapes, strict=True)]
            imported = import_reference(
                self.reference, self.examples, tensors, grad=recipe.grad, with_writes=True
            )
            self.imports[key] = imported, tensors
        return self.imports[key]

    def kernel_parameters(self) -> dict[int, tuple[str, Array]]:
        """The kernel's own, by the id of the reference's: the same tensor, or one of its name."""
        imported = self.imported(Recipe(grad=True))[0]
        if not imported.parameters:
            return {}
        from ._torch_kernel import parameters_used

        names = {id(x): name for name, x in getattr(self.reference, "named_parameters", list)()}
        own = dict(getattr(self.kernel, "named_parameters", list)())
        pairs: dict[int, tuple[str, Any]] = {}
        for place, x in imported.parameters.items():
            name = names.get(id(x), f"parameter{place}")
            pairs[id(x)] = name, own.get(name, x)
        call = Call(self.kernel, self.examples, self.arrays, self.library, imported, imported.graph)
        # One that the kernel has, or only reads, must get a gradient too.
        used = {*parameters_used(call, dict(pairs.values())), *own}
        judged = {
            key: (name, x) for key, (name, x) in pairs.items() if name in used and x.requires_grad
        }
        self.other_parameters = [name for key, (name, _) in pairs.items() if key not in judged]
        return judged

    def fill(self, recipe: Recipe, place: int) -> str | _core.Tensor:
        imported, tensors = self.imported(recipe)
        example, limit = tensors[place], imported.limits.get(place)
        pin = self.pins.get(place)
        if callable(pin) or is_array(pin):
            values = copy_of(pin(tuple(example.shape)) if callable(pin) else pin)
            if type_text(values) != type_text(example):
                raise ValueError(
                    f"{self.names[place]} is pinned to {type_text(values)}, and the trial needs "
                    f"{type_text(example)}"
                )
            return values
        fill = str(pin or recipe.fill)
        if fill == "given":
            return example if not recipe.sizes else resampled(example, example.shape, limit, 0)
        if limit is not None and pin is None:
            return resampled(example, example.shape, limit, self.seed)
        # Other integers are most often lengths, offsets or masks, which only the user can make.
        is_data = _core.is_float(example.dtype) or example.dtype in ("i8", "u8")
        return fill if is_data or pin is not None else example

    def id_of(self, recipe: Recipe) -> str:
        shapes, variant = self.axes.shapes(dict(recipe.sizes)), recipe.variant(self.names)
        return trial_id(name_of(self.kernel), self.tensors, shapes, recipe.fill, variant)

    def call_for(self, recipe: Recipe) -> Call:
        imported, tensors = self.imported(recipe)
        call = Call(self.kernel, self.examples, self.arrays, self.library, imported, imported.graph)
        if recipe.grad:
            floats = [i for i, x in enumerate(tensors) if x.dtype in ("f64", "f32", "f16", "bf16")]
            call.differentiated = [i for i in floats if self.arrays[i].requires_grad] or floats
            own = {i: id(x) for i, x in imported.parameters.items() if id(x) in self.parameters}
            call.parameters = dict(self.parameters[key] for key in own.values())
            inputs = [name for name, _ in imported.graph.inputs]
            wanted = [inputs.index(self.names[i]) for i in call.differentiated]
            call.graph = imported.graph.with_gradients([*wanted, *own])
        return call

    def run(self, recipe: Recipe) -> _core.Record | None:
        """Nothing if the examples have no such view."""
        try:
            call, tensors = self.call_for(recipe), self.imported(recipe)[1]
        except Exception as error:
            if not recipe.sizes:
                raise
            return _core.record(self.id_of(recipe), "skip", f"The reference refuses it: {error}")
        inputs = [name for name, _ in call.graph.inputs]
        places = [inputs.index(name) for name in self.names]
        fills = {place: self.fill(recipe, i) for i, place in enumerate(places)}
        layouts = {
            place: _core.ordered_layout(x.shape, axis_order(like))
            for place, x, like in zip(places, tensors, self.arrays, strict=True)
        }
        if recipe.view:
            layout = _core.view_layout(recipe.view, tensors[recipe.viewed].shape, self.seed)
            place = places[recipe.viewed]
            if layout is None or not self.library.takes(layout):
                return None
            is_written = recipe.viewed in call.imported.written
            if 0 in layout.strides and (is_written or not isinstance(fills[place], str)):
                return None
            layouts[place] = layout
        record = _core.run_trial(
            self.id_of(recipe),
            call.graph,
            call.output_names(),
            fills,
            layouts,
            3 if recipe.repeat else 1,
            self.seed,
            self.contract,
            settings.records is not None,
            call,
        )
        call.imported.advise(record)
        if call.raised is not None and not isinstance(call.raised, Exception):
            raise call.raised
        if call.raised is not None and recipe.view and not call.has_returned:
            return _core.record(record.id, "skip", f"It declines the view. {record.message}")
        return record

    def shrunk(self, recipe: Recipe, record: _core.Record) -> _core.Record:
        """The simplest trial that was found to fail with the same cause."""
        steps = 0

        def tried(simpler: Recipe) -> bool:
            nonlocal recipe, record, steps
            if simpler == recipe or (steps := steps + 1) > MOST_SHRINKING_STEPS:
                return False
            found = self.run(simpler)
            if found is None or (found.status, found.cause) != ("fail", record.cause):
                return False
            recipe, record = simpler, found
            return True

        tried(replace(recipe, grad=False))
        tried(replace(recipe, repeat=False))
        tried(replace(recipe, view="", viewed=0))
        for name, size in self.axes.sizes.items():
            right, wrong = 0, dict(recipe.sizes).get(name, size)
            for smaller in self.sizes_below(name, wrong):
                if tried(self.axes.resized(recipe, name, smaller)):
                    wrong = smaller
                    break
                right = smaller
            while name not in self.allowed and wrong - right > 1:
                middle = (right + wrong) // 2
                fails = tried(self.axes.resized(recipe, name, middle))
                right, wrong = (right, middle) if fails else (middle, wrong)
        return record

    def sizes_below(self, name: str, size: int) -> list[int]:
        return sorted(other for other in self.allowed.get(name, [1]) if other < size)


def status_of(trials: Mapping[Recipe, _core.Record]) -> str:
    """A pass needs one for the outputs, and one for the gradients if they were asked for."""
    if any(record.status == "fail" for record in trials.values()):
        return "fail"
    passed = {recipe.grad for recipe, record in trials.items() if record.status == "pass"}
    return "pass" if passed == {recipe.grad for recipe in trials} else "inconclusive"


def check(
    kernel: Callable[..., Any],
    reference: Reference,
    *examples: Any,
    grad: bool = False,
    contract: ContractName = None,
    seed: int = 1,
    axes: Sequence[str | None] | str = (),
    sizes: Mapping[str, Sequence[int]] | None = None,
    pin: Pins = (),
    only: str = "*",
) -> Result:
    """Calls `kernel` on inputs of opdiff's choosing, of the examples' kind, and judges each result.

    grad: also the gradients, of the examples that require one, or else of all floats.
    axes: for each array, names for the axes that may vary, such as ["m k", "k n"]. "_" is fixed.
    sizes: the only sizes that the kernel takes along a named axis.
    pin: arrays that keep the example's values, by place or name. In a dict, each may instead have
        a fill's name, an array, or a function from a shape to an array.
    only: a glob on the ids of the trials.
    """
    seed = seed if settings.seed is None else settings.seed
    checker = Checker(kernel, reference, examples, grad, contract, seed, axes, sizes or {}, pin)
    chosen = recipes(checker.axes, checker.allowed, grad)
    records = {r: checker.run(r) for r in chosen if fnmatchcase(checker.id_of(r), only)}
    trials = {recipe: record for recipe, record in records.items() if record is not None}
    if not trials:
        raise ValueError(f"no trial matches {only!r}")
    failures = {record.cause: (r, record) for r, record in reversed(trials.items())}
    for recipe, record in failures.values():
        if record.status != "fail":
            continue
        record.again = f"add seed={seed}, only={glob.escape(record.id)!r} to the call of check"
        if (smaller := checker.shrunk(recipe, record)) is not record:
            lines = smaller.message.replace("\n", "\n  ")
            record.message += f"\nShrunk to {smaller.id}.\n  {lines}"
    status = status_of(trials)
    text = _core.summary(list(trials.values()), seed)
    if status == "inconclusive":
        text += "\nNo trial of the outputs, or none of the gradients, was conclusive."
    if status == "pass":
        if not any(recipe.sizes and trials[recipe].status == "pass" for recipe in trials):
            text += "\nOnly the examples' sizes were judged. Name the axes that may vary in `axes`."
        if left := checker.other_parameters:
            text += (
                f"\nThe kernel has no trainable {', '.join(left)}, so no such gradient was judged."
            )
        text += checker.imported(Recipe())[0].unjudged
    return Result(status, list(trials.values()), text)
