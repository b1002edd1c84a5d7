"""A real run in which kafka-python 3.0 joined its group, and never fetched from its partitions."""

from pathlib import Path

from pytest_queuelag import Recording
from pytest_queuelag.analysis.diagnosis.remedies import remedy_for
from pytest_queuelag.recording.causes import Remedy
from tests.support.wording import snapshot


def test_a_member_that_never_fetches_is_not_told_to_finish_its_messages():
    run = Recording.load(Path(__file__).parent / "recordings/never_fetches.jsonl.gz")
    snapshot(finding := run.findings[0])
    assert (finding.code, finding.remedy) == ("consumers_hung", remedy_for(run.setup, Remedy.NEVER_FETCHES))
