"""Judges the saved recording of each system in the catalogue."""

from pathlib import Path

import pytest

from pytest_queuelag import Recording

from .catalogue import SYSTEMS

RECORDINGS = Path(__file__).with_name("recordings")


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda system: system.name)
def test_no_verdict_is_wrong(system):
    assert system.wrong_verdicts(Recording.load(RECORDINGS / f"{system.name}.jsonl.gz")) == []


def test_every_recording_belongs_to_a_system():
    assert {path.name for path in RECORDINGS.iterdir()} == {f"{system.name}.jsonl.gz" for system in SYSTEMS}
