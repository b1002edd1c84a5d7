"""Pauses between a group's commits: a batch at work, a timer that is not due, and hangs that look like either."""

import pytest
from pytest import approx  # noqa: PT013

from pytest_queuelag import Recording, checks
from pytest_queuelag.recording.entries import ConsumerEvent, End, Ledger, PhaseSpan, Sample, Sent, Setup, Traffic
from pytest_queuelag.recording.history import History
from tests.support.histories import edited, statuses, verdict
from tests.support.wording import snapshot

RATE = 60
BOUNDED, PROGRESS = checks.lag_bounded(), checks.consumers_progress()


def group(commits, load, end, fetches_until=0, **traffic):
    """A run on one partition. `commits` are pairs of a time and an offset."""
    phases = (PhaseSpan(name="steady", start=0, end=load, messages=RATE * load),)
    entries = [Setup(broker="kafka", queue="orders", group="shop", partitions=1, phases=phases)]
    entries += [ConsumerEvent(at=0, consumer=1, kind=kind) for kind in ("started", "joined") if fetches_until]
    for at in (tick / 5 for tick in range(5 * end + 1)):
        sent, made = round(RATE * min(at, load)), [offset for when, offset in commits if when <= at]
        position = max(made, default=0)
        entries += [
            Sample(at=at, total=sent - position, ends=(sent,), positions=(position,), consumers=1),
            Sent(at=at, due=sent, sent=sent, confirmed=sent),
        ]
        if at < fetches_until:
            entries += [Traffic(at=at, consumer=1, connections=1, fetched={0: sent}, commits=len(made), **traffic)]
    ledger = Ledger(confirmed=sent, unfinished=sent, final_backlog=sent - position)
    return Recording(History([*entries, ledger, End(at=end)]))


def each_poll(pace, load, until, most=500):
    """The commits of a consumer that polls all that waits, up to `most`, and commits after each poll."""
    at, offset, commits = 0.1, 0, []
    while count := min(most, round(RATE * min(at, load)) - offset):
        at, offset = at + count / pace, offset + count
        commits += [(at, offset)] if at < until else []
    return commits


def codes(run):
    return [finding.code for finding in run.findings]


@pytest.mark.parametrize(("pace", "load", "most"), [(33, 30, 500), (20, 25, 500), (45, 40, 500), (25, 60, 200)])
def test_a_consumer_that_commits_after_each_poll_is_read_at_its_pace(pace, load, most):
    run = group(each_poll(pace, load, load + 2, most), load, load + 2)

    assert codes(run) == ["under_capacity"]
    assert run.findings[0].numbers["finish"] == approx(pace, rel=0.07)
    assert verdict(run, BOUNDED).status == "fail"
    assert verdict(run, PROGRESS).status != "fail"


@pytest.mark.parametrize(("most", "end"), [(500, 60), (2, 22)])
def test_a_slow_consumer_is_hung_once_its_batch_is_overdue(most, end):
    run = group(each_poll(33, 20, until=12, most=most), 20, end)

    assert codes(run)[0] == "consumers_hung"
    assert statuses(run, BOUNDED, PROGRESS) == ["fail", "fail"]


def test_a_batch_that_has_not_ended_passes_nothing():
    run = group(each_poll(33, 20, until=20), 20, 20)

    assert statuses(run, PROGRESS, checks.throughput_at_least(30)) == ["inconclusive"] * 2
    snapshot(*run.judge(PROGRESS, checks.throughput_at_least(30)))


def test_a_hang_after_which_the_consumer_catches_up_is_no_batch():
    moments = [tick / 5 for tick in range(1, 101) if not 25 < tick < 65]
    run = group([(at, round(RATE * at)) for at in moments], 20, 21)

    assert codes(run) == ["consumers_hung"]
    assert verdict(run, PROGRESS).status == "fail"


@pytest.mark.parametrize(("default", "found"), [(30, []), (60, []), (0, ["no_commits"])])
def test_a_first_commit_that_may_not_be_due_proves_nothing(default, found):
    run = group([], 25, 28, fetches_until=28, default_commit_interval=default)
    all_checks = BOUNDED, PROGRESS, checks.time_lag_below(5), checks.drains_within(2), checks.lag_below(100)

    assert set(statuses(run, *all_checks)) == {"inconclusive"}
    assert (codes(run), run.backlog.trend) == (found, "inconclusive")
    snapshot(verdict(run, BOUNDED))


def test_a_first_commit_is_overdue_in_the_end():
    run = group([], 60, 100, fetches_until=100, default_commit_interval=60)

    assert codes(run)[0] == "no_commits"
    assert statuses(run, BOUNDED, PROGRESS) == ["fail", "fail"]


def test_a_consumer_that_stops_fetching_before_its_first_commit_is_hung():
    run = group([], 25, 28, fetches_until=3, default_commit_interval=30)

    assert codes(run) == ["consumers_hung"]
    assert statuses(run, BOUNDED, PROGRESS) == ["fail", "fail"]


@pytest.mark.parametrize(
    ("commits", "load", "end", "status"),
    [
        ([(30, 600)], 10, 31, "inconclusive"),
        ([(30, 1800)], 40, 70, "inconclusive"),
        ([(2, 120)], 25, 28, "inconclusive"),
        ([(30, 1800), (60, 2400)], 40, 61, "pass"),
        ([(30, 1800), (60, 3600)], 70, 100, "inconclusive"),
    ],
)
def test_rare_commits_show_progress_only_between_two_of_them(commits, load, end, status):
    run = group(commits, load, end, fetches_until=end, default_commit_interval=30)

    assert statuses(run, BOUNDED, PROGRESS) == ["inconclusive", status]
    assert codes(run) == []


def test_commits_that_go_backwards_are_no_batches():
    run = group([(2, 100), (4, 200), (6, 300), (8, 400)], 10, 12)
    run = edited(
        run, Sample, lambda s: {"positions": (s.positions[0] - 150,), "total": s.total + 150} if s.at >= 5 else {}
    )
    assert run.curves.batches.longest <= 4  # from the commit at 8 s to the end
