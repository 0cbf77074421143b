"""pytest's options for opdiff. An installed package registers this itself."""

import os

import pytest

from . import _core
from ._result import settings


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opdiff")
    group.addoption("--opdiff-seed", type=int, metavar="N", help="the seed of each opdiff.check")
    group.addoption("--opdiff-html", metavar="FILE", help="write opdiff's report of all verdicts")


def report_path(config: pytest.Config) -> str | None:
    """Each of pytest-xdist's workers writes a report of its own."""
    if (path := config.getoption("opdiff_html")) is None:
        return None
    stem, suffix = os.path.splitext(config.invocation_params.dir / path)
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    return f"{stem}.{worker}{suffix}" if worker else stem + suffix


def pytest_configure(config: pytest.Config) -> None:
    settings.seed = config.getoption("opdiff_seed")
    if path := report_path(config):
        settings.records = []
        try:
            _core.write_html(path, [], 1)
        except _core.Error as error:
            raise pytest.UsageError(f"--opdiff-html: {error}") from None


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """pytest shortens the value in `assert value`, so a failed test gets the whole message."""
    text, settings.last_false = settings.last_false, ""
    if call.excinfo is not None and text not in str(call.excinfo.value):
        item.add_report_section(call.when, "opdiff", text)


def pytest_unconfigure(config: pytest.Config) -> None:
    if path := report_path(config):
        _core.write_html(path, settings.records or [], settings.seed or 1)
    settings.seed = settings.records = None
