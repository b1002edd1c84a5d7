"""One load over several generators."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from pytest_queuelag import checks, preload, ramp, steady
from pytest_queuelag.generator.job import Progress
from pytest_queuelag.generator.lanes import Lane, Merger
from pytest_queuelag.generator.locust.master import Offset
from pytest_queuelag.load.schedule import Schedule
from pytest_queuelag.recording.entries import Ledger, Sent, Setup
from tests.support.histories import changed, fluid, verdict


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 7), st.integers(1, 20), st.floats(0, 50), st.floats(0, 5))
def test_lanes_share_out_every_message_once_and_leave_it_due_when_it_was(count, preloaded, rate, cut):
    schedule = Schedule([preload(preloaded), steady(rate, 2, arrivals="poisson"), ramp(rate, 10, 2)])
    lanes = [Lane(schedule, index, count) for index in range(count)]
    lanes[0].cut(cut)

    due = dict(
        pair for lane in lanes for pair in zip(lane.ids(0, lane.total), lane.due(np.arange(lane.total)), strict=True)
    )
    assert due == dict(enumerate(schedule.due(np.arange(schedule.total))))
    assert sum(lane.total for lane in lanes) == schedule.total
    assert np.ptp([lane.total for lane in lanes]) <= 1
    assert sum(lane.preloaded for lane in lanes) == preloaded
    assert sum(lane.due_by(1) for lane in lanes) == schedule.due_by(1)


def report(at, confirmed, total, **more):
    sent = Sent(at=at, due=total, sent=total, confirmed=total, **more)
    return Progress(sent=sent, confirmed=confirmed, confirmed_at=[at] * len(confirmed), issued=total, connected=True)


def test_reports_merge_once_every_lane_has_made_one():
    merger = Merger(2)
    assert not merger.hear(0, Progress(connected=True)).connected
    assert merger.hear(1, Progress(connected=True)).connected

    assert merger.hear(0, report(0.2, [0], 1, stall=2.0, reasons={"basic.nack": 1})) is None
    assert merger.hear(0, report(0.4, [2, 4], 3, reasons={"basic.nack": 2}, cpu=0.3)) is None
    news = merger.hear(1, report(0.42, [1, 3], 2, reasons={"basic.nack": 1}, cpu=0.1))

    assert dict(zip(news.confirmed, news.confirmed_at, strict=True)) == {0: 0.2, 2: 0.4, 4: 0.4, 1: 0.42, 3: 0.42}
    assert news.sent == Sent(at=0.41, due=5, sent=5, confirmed=5, reasons={"basic.nack": 3}, cpu=0.3, stall=2.0)
    assert (news.issued, news.finished) == (5, False)

    assert merger.hear(0, report(9.0, [6], 4)) is None
    last = merger.flush()
    assert (last.confirmed, last.sent.confirmed, last.sent.at) == ([6], 6, 0.42)


def test_requests_without_a_schedule_get_ids_that_do_not_collide():
    merger, seen = Merger(2), {}
    for lane, first, times in [(0, 0, [0.1, 0.2]), (1, 0, [0.15]), (0, 2, [0.3]), (1, 1, [0.35, 0.4])]:
        news = merger.hear(lane, Progress(due_times=times, confirmed=list(range(first, first + len(times)))))
        seen |= zip(news.confirmed, news.due_times, strict=True)

    assert seen == {0: 0.1, 1: 0.2, 2: 0.15, 3: 0.3, 4: 0.35, 5: 0.4}


def test_a_clocks_offset_comes_from_the_quickest_recent_round_trip():
    offset = Offset()
    for sent, out, back in [(0, 0.3, 0.01), (1, 0.002, 0.002), (2, 0.01, 0.5)]:
        offset.note(sent, 500 + sent + out, sent + out + back)
    assert (offset.seconds, offset.error) == approx((500, 0.002))

    for sent in range(3, 100):
        offset.note(sent, 500.05 + sent + 0.003, sent + 0.006)
    assert offset.seconds == approx(500.05)


def test_disorder_between_processes_is_not_held_against_the_consumers():
    run = changed(fluid(("steady", 100, 5)), Ledger, out_of_order=3)

    assert verdict(run, checks.in_order()).status == "fail"
    assert verdict(changed(run, Setup, settings={"processes": 2}), checks.in_order()).status == "inconclusive"
