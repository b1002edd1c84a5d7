"""The slots of a queue's consumers over time, from the strongest evidence that a recording has.

A slot works on one message at a time, or holds messages on its own: a channel's consumer, a group's member, a pool's
process or one of Workers. Each series here has a value for each step from one sample to the next.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter

import numpy as np

from ....recording.causes import ConsumerEventKind, EventKind, Wait
from ....recording.entries import Jobs, SlotTraffic, Traffic, Worked
from ...evidence.relay import not_observed
from ...windows import whole_run
from ..curves import Curves
from ..messages.disagreement import acknowledged_early, never_committed
from ..partitions.commits import REREADS
from ..timeline import Marks, Series, runs
from .calls import span_total
from .consumer_count import running_consumers
from .programs import ProgramCopy
from .standstill import LONGEST_STANDSTILL, awaits_commit, lagging_partitions, standstill_allowed, standstills
from .tasks import JobSlotSeries, job_slots

NOT_ASKING = "not asking"  # besides each Wait: it has no message and has not asked for one, as in a sleep
ALL_IN_WORK = 0.9  # the share of the time that messages are held in which they are also worked on
_MEMBERSHIP = (
    ConsumerEventKind.JOINED,
    ConsumerEventKind.REBALANCING,
    ConsumerEventKind.LEFT,
    ConsumerEventKind.EVICTED,
)


@dataclass(frozen=True)
class Slot:
    """One slot, or several that the evidence does not tell apart. Shares are of one step."""

    consumer: int  # the number of its copy, or 0
    count: Series  # how many slots it stands for; 0 before its copy started and after that was stopped
    attached: Series  # a share
    busy: Series  # the share in which it had a message; NaN where that cannot be seen
    standing: Marks  # whether it had messages and finished none
    held: Series  # messages, at the end of the step
    finished: Series
    repeated: Series  # messages that it got again
    waits: Mapping[str, Series] = field(default_factory=dict)  # shares, by Wait or NOT_ASKING
    seconds: tuple[Series, ...] | None = None  # of the attempts that succeeded, and of those that failed
    left_behind: Series | float = 0.0  # the share of the messages that wait for it which it has passed over
    reserved: Marks | bool = False  # whether the messages that wait are all held by other slots, or assigned to them


def slots_of(curves: Curves) -> list[Slot]:
    if reports_its_pool(curves) and (pool := job_slots(curves)):
        return [_pool(curves, pool)]
    if not _seen_on_the_wire(curves):
        return [_together(curves)]
    by_slot, own = _by_slot(curves), []
    for program in curves.programs:
        timed = [entries for (consumer, _), entries in by_slot.items() if consumer == program.number]
        own += [(program, slot) for slot in timed or [_as_one_slot(program, curves.setup.commits_offsets)]]
    slots = list(_members(curves, own)) if curves.setup.commits_offsets else [_subscriber(curves, *o) for o in own]
    return [*slots, _exited(curves, len(slots) / len(curves.programs))]


def slots_at(curves: Curves, moment: float) -> list[SlotTraffic]:
    """Each slot's last entry up to a moment."""
    return list({(e.consumer, e.slot): e for e in curves.history.all(SlotTraffic) if e.at <= moment}.values())


def _by_slot(curves: Curves) -> dict[tuple[int, int], list[SlotTraffic]]:
    found = defaultdict(list)
    for entry in curves.history.all(SlotTraffic):
        found[entry.consumer, entry.slot].append(entry)
    return found


def reports_its_pool(curves: Curves) -> bool:
    """Whether a job framework has reported for how long its jobs ran."""
    return (pool := job_slots(curves)) is not None and bool(np.nan_to_num(pool.busy).any())


def _seen_on_the_wire(curves: Curves) -> bool:
    """Whether the programs' traffic shows their work. It does not if they acknowledge first, or never commit."""
    seen = curves.history.all(SlotTraffic) or any(p.last.delivered or p.last.fetched for p in curves.programs)
    hidden = curves.evidence.auto_ack or acknowledged_early(curves).any() or never_committed(curves)
    hidden |= any(entry.unread for entry in curves.history.all(SlotTraffic))
    if curves.by_spans and curves.setup.commits_offsets:  # commits that are far apart show less than the spans
        hidden |= curves.broker_commit_interval > LONGEST_STANDSTILL or not any(p.last.commits for p in curves.programs)
    return bool(seen and not hidden and not not_observed(curves))


def _together(curves: Curves) -> Slot:
    """All consumers as one, from the broker's counts and any reports of our own workers."""
    steps, finished = np.diff(curves.times), _steps(curves.finished)
    arrived = (curves.setup.initial_backlog or 0) + curves.ledger.confirmed
    if curves.evidence.arrivals_known and curves.ledger.final_backlog == arrived and not curves.progress.by_outcomes:
        finished = finished * 0  # nothing left the queue, and the readings only jitter
    standing = np.zeros(len(steps), dtype=np.bool_)
    for still in standstills(curves, whole_run(curves.history)):
        standing[slice(*np.searchsorted(curves.times, [still.start, still.end]))] = not awaits_commit(curves, still)
    attached = np.nan_to_num(_carried(curves.sampled("consumers"))[1:])
    if np.isnan(curves.sampled("consumers")).all():  # then a message that is held or finished is the sign of one
        attached[(~lasting(curves, standing) & finished.any()) | (curves.sampled("in_flight")[1:] > 0)] = 1
    if curves.setup.commits_offsets:  # a group that rebalances shows no count
        attached[np.isnan(curves.sampled("consumers")[1:]) & ~np.isnan(curves.depth[1:])] = 0
    count, busy, repeated = np.maximum(attached, 1), np.full(len(steps), np.nan), np.zeros(len(steps))
    if running := running_consumers(curves):
        count = np.maximum(count, running[1][np.searchsorted(running[0], curves.times[1:].clip(0), "right") - 1])
    if curves.evidence.workers:
        busy = np.diff(curves.total(Worked, "busy", curves.times)) / np.maximum(count * steps, 1e-9)
        repeated = np.diff(sum(curves.total(Worked, total, curves.times) for total in ("failed", "repeated")))
    elif curves.by_witness and curves.ledger.duplicated:  # a fetch alone does not show that a record was processed
        again = [np.diff(_latest(curves, own, "repeated", every=True)) for own in _by_slot(curves).values()]
        repeated = sum(again, repeated)
        repeated *= min(1.0, curves.ledger.duplicated / max(repeated.sum(), 1))
        busy = np.where(repeated > 0, 1.0, busy)
    seconds = None
    if curves.trusts_spans:
        seconds = tuple(np.diff(span_total(curves, total, curves.times)) for total in ("seconds", "failed_seconds"))
        busy = (seconds[0] + seconds[1]) / np.maximum(count * steps, 1e-9)
    share = np.where(finished > 0, np.maximum(attached, 1), attached) / count
    held = np.nan_to_num(curves.backlog[1:])
    slot = Slot(0, count, share, np.minimum(busy, share), standing, held, finished, repeated, seconds=seconds)
    return replace(slot, reserved=curves.sampled("ready")[1:] == 0)


def _pool(curves: Curves, pool: JobSlotSeries) -> Slot:
    """The processes, threads or tasks in which a job framework's workers run jobs, by the framework's own reports."""

    def at_each_sample(series: Series) -> Series:
        known = ~np.isnan(series)
        return np.interp(curves.times, pool.times[known], series[known]) if known.any() else curves.times * 0

    workers, running, oldest = _together(curves), at_each_sample(pool.running)[1:], at_each_sample(pool.oldest)[1:]
    count = np.round(at_each_sample(pool.concurrency))[1:]
    count = np.where(count > 0, count, max(1.0, np.nan_to_num(pool.running).max()))
    busy, succeeded, failed = (
        np.diff(at_each_sample(total)).clip(0) for total in (pool.busy, pool.succeeded, pool.failed)
    )
    attached = np.where(running > 0, np.maximum(workers.attached, running / count), workers.attached).clip(max=1)
    return replace(
        workers,
        count=count,
        attached=attached,
        busy=busy / np.maximum(count * np.diff(curves.times), 1e-9),
        standing=workers.standing & (running > 0),
        repeated=np.diff(curves.total(Jobs, "failed", curves.times)),
        seconds=(succeeded, failed),
        reserved=False,  # a worker may hold jobs back itself
        left_behind=(oldest > standstill_allowed(curves)) / np.maximum(running, 1),
    )


def _subscriber(curves: Curves, program: ProgramCopy, entries: Sequence[SlotTraffic]) -> Slot:
    """A slot that gets messages one by one, and answers each."""
    slot, ready = _from_entries(curves, program, entries), curves.sampled("ready")[1:]
    held, limit, passed_over = (_latest(curves, program.traffic, name) for name in ("held", "prefetch", "passed_over"))
    busy, last = slot.busy, program.last
    # A consumer that works on all that it holds could also work on those that are on their way to it.
    if last.work >= ALL_IN_WORK * last.held_seconds > 0:
        at_once = _share(curves, program.traffic, [t.held_seconds for t in program.traffic])
        busy = np.where((ready > 0) & (limit > 0), np.minimum(busy, at_once / np.maximum(limit, 1)), busy)
    behind = passed_over / np.maximum(held + np.nan_to_num(ready), 1)
    return replace(slot, busy=busy, left_behind=np.minimum(behind, 1), reserved=ready == 0)


def _members(curves: Curves, own: Sequence[tuple[ProgramCopy, Sequence[SlotTraffic]]]) -> Iterator[Slot]:
    """The members of a group. Clients fetch ahead and commit late, so one is known to be busy only while it lags."""
    times, ends, positions = curves.partition_offsets
    rows = np.maximum(np.searchsorted(times, curves.times, "right") - 1, 0)
    lag, moved = (ends - positions)[rows][1:].clip(0), np.diff(positions[rows], axis=0).clip(0)
    lagging, stalled = lagging_partitions(curves)[rows][1:], np.zeros(lag.shape, dtype=np.bool_)
    in_batch = np.pad(curves.batches.at_work, ((0, 1), (0, 0)))[rows][:-1] | curves.first_commit_pending
    for number in range(lag.shape[1]):
        still = (moved[:, number] == 0) & (lag[:, number] > 0) & ~in_batch[:, number]
        if still[-1]:  # one that moved again may only have waited for its turn
            stalled[:, number] = lasting(curves, still) & (np.cumsum(~still[::-1])[::-1] == 0)
    for program, entries in own:
        slot, assigned = _from_entries(curves, program, entries), np.zeros(lag.shape, dtype=np.bool_)
        for partitions, alike in groupby(entries, key=attrgetter("partitions")):
            step = np.searchsorted(curves.times[1:], next(alike).at)
            assigned[step:] = np.isin(np.arange(lag.shape[1]), partitions)
        finished, waiting = (moved * assigned).sum(axis=1), (lag * assigned).sum(axis=1)
        lags, has_more = (lagging & assigned).any(axis=1), (lagging & assigned & ~stalled).any(axis=1)
        # Without any commit, it may be at work or not.
        timed = any(entry.busy for entry in entries)  # recordings of 0.3.0 do not have that
        busy = np.where(lags & moved.any(), slot.busy if timed else slot.attached, np.nan)
        standing, waits = (waiting > 0) & (finished == 0), dict(slot.waits)
        if program.last.retried or any(count >= REREADS for _, count in program.last.reread.values()):
            repeated = slot.repeated * standing
        else:
            standing &= ~(in_batch & assigned).any(axis=1)
            repeated = slot.repeated * lasting(curves, standing)
        if program.last.fetch_min_bytes:  # with records in the log, only that makes the broker hold a fetch back
            waits[Wait.FETCH] = np.where(lags, waits.get(Wait.DELIVERY, 0.0), 0.0) + waits.get(Wait.FETCH, 0.0)
        # Some clients drop what they have fetched ahead, and fetch it again. That is no work.
        reworks = curves.ledger.duplicated or program.departures or program.last.came_back
        yield replace(
            slot,
            busy=busy,
            held=waiting,
            waits=waits,
            repeated=slot.repeated if reworks else repeated,
            standing=standing,
            finished=finished,
            left_behind=(lag * (stalled & assigned)).sum(axis=1) * ~has_more / np.maximum(waiting, 1),
            reserved=np.asarray(~lags & lagging.any(axis=1)),
        )


def _exited(curves: Curves, slots_in_a_copy: float) -> Slot:
    """The slots of the copies that have exited by themselves."""
    exits = np.searchsorted([event.at for event in curves.events(EventKind.CONSUMER_EXITED)], curves.times[1:])
    none = np.zeros(len(exits))
    return Slot(0, none + exits * slots_in_a_copy, none, none, none > 0, none, none, none)


def _from_entries(curves: Curves, program: ProgramCopy, entries: Sequence[SlotTraffic]) -> Slot:
    finished, repeated = (np.diff(_latest(curves, entries, name, every=True)) for name in ("finished", "repeated"))
    busy = _share(curves, entries, [entry.busy for entry in entries])
    reasons = {reason for entry in entries for reason in entry.waits}
    waits = {reason: _share(curves, entries, [e.waits.get(reason, 0.0) for e in entries]) for reason in reasons}
    waits[NOT_ASKING] = _share(curves, entries, [entry.idle for entry in entries])
    alive = (curves.times[1:] > program.life.start) & (curves.times[1:] <= program.life.end)
    attached = np.maximum(_latest(curves, entries, "attached"), np.minimum(1, busy + sum(waits.values())))
    held, repeated = _latest(curves, entries, "held"), repeated.clip(0)
    standing = ((held > 0) | (repeated > 0)) & (finished == 0)
    return Slot(
        program.number,
        np.where(alive, np.maximum(1.0, _latest(curves, entries, "stands_for")), 0.0),
        attached,
        busy,
        standing,
        held,
        finished,
        repeated,
        waits,
    )


def _as_one_slot(program: ProgramCopy, in_a_group: bool) -> list[SlotTraffic]:
    """A copy's own totals as those of one slot, for a copy that never attached and for recordings without slots."""
    polls = not program.events(*_MEMBERSHIP) and bool(program.last.delivered or program.last.fetched)
    changes = program.events(*_MEMBERSHIP) if in_a_group else []
    entries = []
    for at in sorted({*(traffic.at for traffic in program.traffic), *(event.at for event in changes)}):
        traffic, event = program.at(at), next((e for e in reversed(changes) if e.at <= at), None)
        joined = event is not None and event.kind == ConsumerEventKind.JOINED
        entries.append(
            SlotTraffic(
                at=at,
                consumer=program.number,
                slot=1,
                attached=bool(traffic.subscriptions or (traffic.connections and (polls or joined))),
                held=traffic.held,
                partitions=event.partitions if event else tuple(traffic.fetched),
                finished=traffic.acknowledged + traffic.rejected,
                repeated=traffic.redelivered + sum(times for _, times in traffic.reread.values()),
                busy=traffic.busy,
            )
        )
    return entries


def lasting(curves: Curves, marks: Marks) -> Marks:
    """Keeps the marked steps that are part of a stretch which is longer than healthy consumers stand still."""
    kept = np.zeros(len(marks), dtype=np.bool_)
    for spell in runs(curves.times, marks, longer_than=standstill_allowed(curves)):
        kept[slice(*np.searchsorted(curves.times, [spell.start, spell.end]))] = True
    return kept


def smoothed(curves: Curves, counts: Series) -> Series:
    """For each step, the sum over the steps around it, since commits and batches come only now and then."""
    totals, half = np.append(0, np.cumsum(counts)), standstill_allowed(curves) / 2
    first, last = (np.searchsorted(curves.times, curves.times[1:] + shift) for shift in (-half, half))
    return np.asarray(totals[np.minimum(last, len(counts))] - totals[first])


def _latest(
    curves: Curves, entries: Sequence[Traffic] | Sequence[SlotTraffic], name: str, *, every: bool = False
) -> Series:
    """A field's value at the end of each step, or at `every` sample. It is 0 before the first entry."""
    values = np.array([0, *(getattr(entry, name) for entry in entries)], dtype=np.float64)
    return values[np.searchsorted([entry.at for entry in entries], curves.times[0 if every else 1 :], "right")]


def _share(curves: Curves, entries: Sequence[Traffic] | Sequence[SlotTraffic], seconds: Sequence[float]) -> Series:
    """By how much a running total of seconds rose in each step, for each second of that step."""
    if not entries:
        return np.zeros(len(curves.times) - 1)
    totals = np.interp(curves.times, [entry.at for entry in entries], seconds)
    return np.asarray(np.diff(totals) / np.maximum(np.diff(curves.times), 1e-9))


def _steps(count: Series) -> Series:
    return np.diff(np.maximum.accumulate(np.nan_to_num(count)))


def _carried(series: Series) -> Series:
    """Each unknown value replaced by the last that is known."""
    return np.asarray(series[np.maximum.accumulate(np.where(np.isnan(series), 0, np.arange(len(series))))])
