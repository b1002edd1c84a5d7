"""Tells a test that no longer exists from one that was only left out of this pytest run."""

from __future__ import annotations

import re
from collections.abc import Generator
from itertools import pairwise

import pytest

from .. import brokers

_BROKER = re.compile(rf"\b({'|'.join(brokers.registered())})\b")


class KnownTests:
    """A plugin that notes what each module and class holds, before any selection applies."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._children: dict[str, set[str]] = {}  # by the id of a module or a class

    @pytest.hookimpl(wrapper=True, trylast=True)  # innermost, because --last-failed removes tests from the report
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        passed_over = not report.result and self._config.getoption("lf", False)
        if isinstance(collector, pytest.Module | pytest.Class) and report.passed and not passed_over:
            self._children[collector.nodeid] = {_for_any_broker(child.nodeid) for child in report.result}
        return report

    def is_gone(self, test: str) -> bool:
        """Whether the test with this id surely no longer exists."""
        path, *names = _for_any_broker(test).partition("[")[0].split("::")
        if path not in self._children:
            return self._file_lacks(path, names[:1])
        ids = ["::".join([path, *names[:depth]]) for depth in range(len(names))] + [_for_any_broker(test)]
        return any(child not in self._children[parent] for parent, child in pairwise(ids) if parent in self._children)

    def _file_lacks(self, path: str, names: list[str]) -> bool:
        """Whether a file that was not collected surely lacks a test: it neither names it nor imports with `*`."""
        try:
            text = (self._config.rootpath / path).read_text(encoding="utf-8", errors="replace")
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        return "import *" not in text and any(not re.search(rf"\b{re.escape(name)}\b", text) for name in names)


def _for_any_broker(test: str) -> str:
    """The id without its broker, since --queuelag-broker decides for which brokers a test is collected."""
    name, bracket, parameters = test.partition("[")
    return name + bracket + _BROKER.sub("*", parameters)
