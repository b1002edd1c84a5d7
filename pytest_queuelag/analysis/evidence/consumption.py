"""Whether consumers took the messages that left the queue. Each function gives a flaw or None."""

import numpy as np

from ...recording.causes import EventKind
from ...recording.entries import Jobs
from .. import wording as say
from ..measures.curves import Curves
from ..measures.messages.flow import episodes
from ..measures.messages.witnessed import unanswered_stretches
from ..measures.time.stacks.hidden_work import describe_hidden_work
from ..windows import Window
from .flaw import Flaw, FlawKind, weak
from .load import FAILOVER, MOST_UNKNOWN
from .sources import Level

SMALLEST_PURGE = 10  # messages
LONGEST_HICCUP = 2.0  # seconds of arrivals that a consumer may work off between two readings, now and then


def uncounted_drops(curves: Curves, _: Window | None = None) -> Flaw | None:
    rules = " and ".join(curves.setup.limits.drop_rules)
    if not rules or curves.balance.all_counted or curves.by_witness:
        return None
    return weak(f"the queue can drop messages ({rules}), and with no count of that, a drop looks like progress")


def unexplained_messages(curves: Curves, _: Window) -> Flaw | None:
    if not (count := curves.balance.unexplained) or curves.by_spans:
        return None
    return weak(
        f"{say.counted(count, 'message')} left the queue, and nothing shows that consumers took them: the broker loses "
        "its count of acknowledgements when a node or a connection goes down; a witness= would tell"
    )


def retried_and_passed(curves: Curves, _: Window) -> Flaw | None:
    if not (passed := curves.balance.passed).retried or curves.by_spans:
        return None
    places = ", ".join(f"offset {offset} of partition {number}" for number, offset in passed.retried_at[:3])
    return weak(
        f"consumers fetched {say.counted(passed.retried, 'record')} again and again and then committed past, and "
        f"nothing shows whether the last attempt succeeded (see {places}); a witness=, a dead_letter= topic or "
        "may_fail= would tell"
    )


def sought_past(curves: Curves, _: Window) -> Flaw | None:
    if not (count := curves.balance.passed.maybe_skipped):
        return None
    return weak(
        f"consumers moved to the end of a partition with a seek, which may have thrown away up to "
        f"{say.counted(count, 'record')} that they had fetched; a witness= would tell"
    )


def hidden_by_compaction(curves: Curves, _: Window) -> Flaw | None:
    return weak(doubt) if (doubt := curves.balance.fates.hidden_by_compaction()) else None


def witness_raised(curves: Curves, window: Window) -> Flaw | None:
    """While a witness raises, nothing shows what is finished. The broker's counts cannot stand in for it."""
    for gap, error in unanswered_stretches(curves) if curves.by_witness else ():
        if gap.duration > curves.allowed_gap and gap.overlaps(window):
            text = f"the witness gave no answer for {say.span(gap.duration)}, from {say.span(gap.start)} on ({error})"
            return Flaw(FlawKind.GAP, text)
    return None


def untimed_drops(curves: Curves, _: Window | None = None) -> Flaw | None:
    """From outside, a broker that only counts its drops does not say when the consumers were at work."""
    dropped = curves.balance.dropped or 0
    if curves.progress.by_outcomes or dropped - curves.drops_timed <= MOST_UNKNOWN * curves.ledger.confirmed:
        return None
    return weak(f"{dropped:,} messages were dropped at times unknown, and from outside a drop looks like progress")


def acknowledged_on_sending(curves: Curves, _: Window) -> Flaw | None:
    if not curves.evidence.auto_ack or curves.progress.by_outcomes or curves.by_spans:
        return None
    if link := curves.setup.link:
        return weak(
            f"the {link.kind} has ack_mode='no-ack', so its backlog waits in its own memory and the queue reads as "
            "empty; use another mode, or judge run[destination]"
        )
    return weak(
        "the consumer uses automatic acknowledgement, so its backlog waits in its own memory and the queue reads as "
        "empty; acknowledge after the work, or give the run witness="
    )


def acknowledged_before_the_work(curves: Curves, window: Window) -> Flaw | None:
    if not (hidden := describe_hidden_work(curves, window)):
        return None
    return weak(
        f"messages wait inside the consumer, where the broker does not count them: {hidden}; a witness= would tell"
    )


def job_reports_broke_off(curves: Curves, _: Window) -> Flaw | None:
    """A job that fails leaves the queue like one that succeeds, so only the framework's reports tell them apart."""
    reports = curves.history.all(Jobs)
    if not reports or curves.evidence.framework or curves.progress.by_outcomes:
        return None
    return weak(f"the job framework's reports broke off at {say.span(reports[-1].at)}; a witness= would tell")


def witness_unused(curves: Curves, _: Window) -> Flaw | None:
    """A later stage's witness lacks messages, and nothing shows how many it should have."""
    known, ledger = curves.evidence, curves.ledger
    if curves.progress.by_outcomes or not known.witness_complete or known.arrivals_known:
        return None
    if curves.balance.fates.unseen <= (ledger.final_backlog or 0):
        return None
    return weak(
        f"its witness saw {ledger.processed:,} of the load's {ledger.confirmed:,} messages, and the harness cannot "
        "tell how many of them reached this queue"
    )


def start_unknown(curves: Curves, _: Window) -> Flaw | None:
    """A group that never commits on a partition may have all of its older records before it, or none."""
    partitions = next((sample.uncommitted for sample in reversed(curves.samples) if sample.ends), ())
    if not partitions or curves.by_witness:
        return None
    more = f" and {len(partitions) - 1} more" if len(partitions) > 1 else ""
    return weak(
        f"the group {curves.setup.group!r} has no commit on partition {partitions[0]}{more}, so the older records "
        "there may or may not be its backlog; check the group's name, or commit its offsets first"
    )


def commit_not_due(curves: Curves) -> Flaw | None:
    """Until a group's first commit, consumers that keep up look like those that finish nothing."""
    if not curves.first_commit_pending:
        return None
    return weak(
        f"the group has made no commit in {say.span(curves.history.end)}, and its first may not be due yet: Kafka "
        "Streams commits every 30 s and Connect every 60 s; commit more often in the test, or give the run witness="
    )


def at_its_limit(curves: Curves, window: Window) -> Flaw | None:
    """What a full later stage refuses is not seen, since the harness is not the one that publishes to it."""
    limit = curves.setup.limits.max_length
    if (
        curves.evidence.arrivals_known
        or limit is None
        or (curves.evidence.tracks_messages and not curves.balance.fates.doubt())
    ):
        return None
    ready = np.where(np.isnan(curves.sampled("ready")), curves.depth, curves.sampled("ready"))
    if curves.known(ready, window)[1].max(initial=0) < limit:
        return None
    return weak(f"the queue reached its length limit of {limit:,}, and what it refused then cannot be seen")


def only_depth(curves: Curves, _: Window) -> Flaw | None:
    if curves.progress.level > Level.DEPTH:
        return None
    return weak("only the queue's depth is known, and not what consumers took; give the run witness=")


def may_have_been_purged(curves: Curves, window: Window) -> Flaw | None:
    """Where only the queue's length is known, messages must have left the way that consumers take them."""
    if curves.progress.level > Level.DEPTH:
        return None
    chosen = curves.within(Window(0, window.end + curves.setup.sample_interval)) & ~np.isnan(curves.depth)
    times, depth, in_flight = (
        curves.times[chosen],
        curves.depth[chosen],
        np.nan_to_num(curves.sampled("in_flight"))[chosen],
    )
    arrived = np.nan_to_num(np.diff(curves.accepted[chosen]))
    left, waited = arrived - np.diff(depth + curves.deferred[chosen] + curves.drops_shown[chosen]), depth[:-1] > 0
    if not waited.any() or left.sum() < 1:
        return None
    advice = "a purge looks the same from outside, and a witness= would tell"
    attached = np.nan_to_num(curves.sampled("consumers")).any()
    emptied = depth[1:] - in_flight[1:] <= arrived + 1
    if not attached and not in_flight.any() and waited.mean() > 0.8 and left[emptied].sum() > 0.8 * left.sum():
        return weak(f"messages left the queue, and no consumer was seen to have any; {advice}")
    unseen = left - in_flight[:-1]
    sudden = emptied & (unseen >= np.maximum(max(SMALLEST_PURGE, 3 * np.median(left[waited])), 2 * arrived))
    starts = [event.at for event in curves.events(EventKind.SCALED)] + [fault.end for fault in episodes(curves)]
    for start in starts:  # consumers that come back may catch up at once
        sudden &= (times[1:] < start - FAILOVER) | (times[1:] > start + FAILOVER)
    large = unseen > np.maximum(2 * SMALLEST_PURGE, LONGEST_HICCUP * arrived / np.diff(times).clip(1e-3))
    if curves.count_age or not ((sudden & large).any() or unseen[sudden].sum() > left.sum() / 3):
        return None
    worst = int(np.argmax(np.where(sudden, unseen, 0)))
    count = say.counted(round(unseen[worst]), "message")
    return weak(f"{count} left the queue at once at {say.span(times[worst + 1])}; {advice}")
