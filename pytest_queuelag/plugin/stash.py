"""What the parts of the plugin leave for each other, on pytest's config and on a test."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from ..settings import Settings

if TYPE_CHECKING:
    from ..reporting.output import RunOutput
    from ..run.runner import Queuelag

SETTINGS = pytest.StashKey[Settings]()
COMPARED = pytest.StashKey[bool]()  # on a test whose figures the baseline gate has judged
GATE_FAILURE = pytest.StashKey[str]()  # on the config, if the gate fails the whole pytest run
RUNNER: pytest.StashKey[Queuelag] = pytest.StashKey()
OUTPUT: pytest.StashKey[RunOutput] = pytest.StashKey()
