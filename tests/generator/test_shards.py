"""One load over several generators."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from pytest_queuelag import checks, preload, ramp, steady
from pytest_queuelag.generator.job import Progress
from pytest_queuelag.generator.locust.master import ClockOffset
from pytest_queuelag.generator.shards import ProgressMerger, Shard
from pytest_queuelag.load.schedule import Schedule
from pytest_queuelag.recording.entries import Ledger, Sent, Setup
from tests.support.histories import changed, fluid, verdict


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 7), st.integers(1, 20), st.floats(0, 50), st.floats(0, 5))
def test_shards_share_out_every_message_once_and_leave_it_due_when_it_was(count, preloaded, rate, cut):
    schedule = Schedule([preload(preloaded), steady(rate, 2, arrivals="poisson"), ramp(rate, 10, 2)])
    shards = [Shard(schedule, index, count) for index in range(count)]
    shards[0].cut(cut)

    due = dict(
        pair
        for shard in shards
        for pair in zip(shard.ids(0, shard.total), shard.due(np.arange(shard.total)), strict=True)
    )
    assert due == dict(enumerate(schedule.due(np.arange(schedule.total))))
    assert sum(shard.total for shard in shards) == schedule.total
    assert np.ptp([shard.total for shard in shards]) <= 1
    assert sum(shard.preloaded for shard in shards) == preloaded
    assert sum(shard.due_by(1) for shard in shards) == schedule.due_by(1)


def report(at, confirmed, total, **more):
    sent = Sent(at=at, due=total, sent=total, confirmed=total, **more)
    return Progress(sent=sent, confirmed=confirmed, confirmed_at=[at] * len(confirmed), issued=total, connected=True)


def test_reports_merge_once_every_shard_has_made_one():
    merger = ProgressMerger(2)
    assert not merger.add(0, Progress(connected=True)).connected
    assert merger.add(1, Progress(connected=True)).connected

    assert merger.add(0, report(0.2, [0], 1, stall=2.0, reasons={"basic.nack": 1})) is None
    assert merger.add(0, report(0.4, [2, 4], 3, reasons={"basic.nack": 2}, cpu=0.3)) is None
    merged = merger.add(1, report(0.42, [1, 3], 2, reasons={"basic.nack": 1}, cpu=0.1))

    assert dict(zip(merged.confirmed, merged.confirmed_at, strict=True)) == {0: 0.2, 2: 0.4, 4: 0.4, 1: 0.42, 3: 0.42}
    assert merged.sent == Sent(at=0.41, due=5, sent=5, confirmed=5, reasons={"basic.nack": 3}, cpu=0.3, stall=2.0)
    assert (merged.issued, merged.finished) == (5, False)

    assert merger.add(0, report(9.0, [6], 4)) is None
    last = merger.flush()
    assert (list(last.confirmed), last.sent.confirmed, last.sent.at) == ([6], 6, 0.42)


def test_requests_without_a_schedule_get_ids_that_do_not_collide():
    merger, seen = ProgressMerger(2), {}
    for shard, first, times in [(0, 0, [0.1, 0.2]), (1, 0, [0.15]), (0, 2, [0.3]), (1, 1, [0.35, 0.4])]:
        merged = merger.add(shard, Progress(due_times=times, confirmed=list(range(first, first + len(times)))))
        seen |= zip(merged.confirmed, merged.due_times, strict=True)

    assert seen == {0: 0.1, 1: 0.2, 2: 0.15, 3: 0.3, 4: 0.35, 5: 0.4}


def test_a_clocks_offset_comes_from_the_quickest_recent_round_trip():
    offset = ClockOffset()
    for sent, out, back in [(0, 0.3, 0.01), (1, 0.002, 0.002), (2, 0.01, 0.5)]:
        offset.add_round_trip(sent, 500 + sent + out, sent + out + back)
    assert (offset.seconds, offset.error) == approx((500, 0.002))

    for sent in range(3, 100):
        offset.add_round_trip(sent, 500.05 + sent + 0.003, sent + 0.006)
    assert offset.seconds == approx(500.05)


def test_disorder_between_processes_is_not_held_against_the_consumers():
    run = changed(fluid(("steady", 100, 5)), Ledger, out_of_order=3)

    assert verdict(run, checks.in_order()).status == "fail"
    assert verdict(changed(run, Setup, settings={"processes": 2}), checks.in_order()).status == "inconclusive"
