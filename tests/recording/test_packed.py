"""An opened recording holds its long sequences as arrays, and is still the one that was saved."""

import pickle
import tracemalloc

import pytest

from pytest_queuelag import Recording
from pytest_queuelag.recording.entries import Sample
from tests.support.histories import fluid, plus, timings

RUN = fluid(("steady", 100, 1))


@pytest.mark.parametrize("first", [0, 2**32 - 50, -1, 2**63])
def test_it_equals_the_original_and_can_be_saved_again(tmp_path, first):
    offsets = tuple(range(first, first + 100))
    spread = timings("time_lag", {n / 100: n for n in range(1, 101)})
    (run := plus(RUN, Sample(at=1, total=0, ends=offsets, positions=offsets), spread)).save(tmp_path / "one.gz")
    (opened := Recording.load(tmp_path / "one.gz")).save(tmp_path / "two.gz")
    sample = opened.history.all(Sample)[-1]

    assert opened == run == opened
    assert Recording.load(tmp_path / "two.gz") == run
    assert sample.ends != offsets[::-1]
    assert sample in {run.history.all(Sample)[-1]}
    assert pickle.loads(pickle.dumps(sample)) == sample
    assert opened.time_lag.count == 5050


def test_an_offset_takes_under_ten_bytes(tmp_path):
    offsets = tuple(range(10**6, 10**6 + 500))
    plus(RUN, *(Sample(at=n, total=0, ends=offsets, positions=offsets) for n in range(200))).save(tmp_path / "run.gz")
    tracemalloc.start()
    try:
        opened = Recording.load(tmp_path / "run.gz")
        assert tracemalloc.get_traced_memory()[0] < 10 * 2 * 500 * 200
    finally:
        tracemalloc.stop()
    assert opened.history.all(Sample)[-1].positions == offsets
