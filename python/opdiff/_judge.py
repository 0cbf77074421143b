"""Verdicts on outputs that the user has computed."""

from typing import Any

from . import _core
from ._arrays import arrays_in, copy_of
from ._reference import (
    ContractName,
    Mismatch,
    Reference,
    checked_copy,
    contract_of,
    import_reference,
    name_of,
    trial_id,
)
from ._result import Result, settings

__tracebackhide__ = True


class Prepared:
    """A reference on a copy of its inputs. `prepare` makes one."""

    def __init__(
        self, reference: Reference, inputs: tuple[Any, ...], contract: ContractName, keeps: bool
    ) -> None:
        tensors = [copy_of(x) for x in arrays_in(inputs).values()]
        self._imported = imported = import_reference(reference, inputs, tensors)
        self._id = trial_id(
            name_of(reference), tensors, [x.shape for x in tensors], "given", "dense"
        )
        self._outputs = imported.graph.outputs
        self._specification = _core.Specification(
            imported.graph,
            dict(zip(imported.input_names, tensors, strict=True)),
            imported.output_names,
            imported.node_names,
            contract_of(contract),
            keeps,
        )

    def judge(self, actual: object) -> Result:
        """Judges `actual` as the reference's result. Several threads may call it at once."""
        imported = self._imported
        try:
            outputs = list(
                map(checked_copy, imported.pick(actual), imported.output_names, self._outputs)
            )
            record = self._specification.judge(outputs, self._id, settings.records is not None)
        except Mismatch as mismatch:
            record = _core.record(self._id, "fail", str(mismatch))
        imported.advise(record)
        if record.status == "pass":
            record.message += imported.unjudged
        return Result(record.status, [record], str(record))

    def assert_matches(self, actual: object) -> None:
        """Raises an `AssertionError` unless `actual` passes."""
        if not (result := self.judge(actual)):
            raise AssertionError(str(result))


def prepare(reference: Reference, *inputs: Any, contract: ContractName = None) -> Prepared:
    """For many candidates on the same inputs: the bounds are worked out once."""
    return Prepared(reference, inputs, contract, keeps=True)


def judge(
    actual: object, reference: Reference, *inputs: Any, contract: ContractName = None
) -> Result:
    """Judges `actual` as the result of `reference(*inputs)`.

    The reference is a function, an `nn.Module`, or the path of a graph file or an ONNX model.
    `contract` is what the runner's --contract takes, such as "tf32".
    """
    return Prepared(reference, inputs, contract, keeps=False).judge(actual)


def assert_matches(
    actual: object, reference: Reference, *inputs: Any, contract: ContractName = None
) -> None:
    """As `judge`, and raises an `AssertionError` unless it is a pass."""
    Prepared(reference, inputs, contract, keeps=False).assert_matches(actual)
