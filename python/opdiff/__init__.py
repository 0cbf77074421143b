"""Does this kernel compute the right thing? See docs/python.md."""

from ._check import check
from ._core import Error
from ._judge import Prepared, assert_matches, judge, prepare
from ._reference import Unsupported
from ._result import Result

__all__ = [
    "Error",
    "Prepared",
    "Result",
    "Unsupported",
    "assert_matches",
    "check",
    "judge",
    "prepare",
]
