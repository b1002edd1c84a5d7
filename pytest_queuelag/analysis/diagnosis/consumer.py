"""Findings about the consumers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...recording.causes import EventKind
from ...recording.entries import SlotTraffic, Worked
from .. import wording as say
from ..measures.curves import Curves
from ..measures.messages.flow import episodes
from ..measures.messages.rates import finish_rate
from ..measures.time.account import time_account
from ..measures.time.programs import ProgramCopy
from ..measures.time.standstill import awaits_commit, longest_standstill, standstill_allowed
from ..measures.timeline import runs
from ..windows import Window, whole_run
from .faults import LINGER, outside_faults
from .finding import Finding
from .states import mostly_thrown_away

POISON_ATTEMPTS = 5
COMPUTING = 0.3  # of a core, which is all that an endless loop may get on a busy machine
POISON_REMEDY = "Limit the attempts and dead-letter what is left, or fix the consumer."


def no_consumers(curves: Curves) -> Finding | None:
    """Messages wait, and nobody is attached or finishes any."""
    account, uncounted = time_account(curves), np.isnan(curves.sampled("consumers")).all()
    periods = [
        period
        for period in runs(curves.times, account.unattended & account.waiting)
        if (period.duration >= LINGER and outside_faults(curves, period)) or account.unattended.all()
    ]
    if not periods:
        return None
    period = max(periods, key=lambda window: window.duration)
    waiting = round(curves.known(curves.backlog, period)[1].max(initial=0))
    if stopped := _stopped_consuming(curves, period):
        return stopped
    scaled_up = any(period.start <= e.at <= period.end and e.detail != "0" for e in curves.events(EventKind.SCALED))
    return Finding(
        "no_consumers",
        f"{say.counted(waiting, 'message')} waited for {say.span(period.duration)} "
        + ("and no consumer took any." if uncounted else "with no consumer attached."),
        "That is the time to scale up from zero. Keep one running, scale sooner, or shorten its start-up."
        if scaled_up
        else "Start one, or check the queue and the group that it uses.",
        {"backlog": waiting, "seconds": period.duration},
    )


def _stopped_consuming(curves: Curves, period: Window) -> Finding | None:
    """A program that had finished messages is no longer attached, while its process goes on."""
    running = [p for p in curves.programs if p.life.start < period.start and p.life.end >= period.end]
    worked = any(program.last.acknowledged or program.last.commits for program in running) or any(
        entry.finished for entry in curves.history.all(SlotTraffic)
    )
    if period.end < curves.times[-1] or not running or not worked:
        return None
    return Finding(
        "consumers_gone",
        f"The consumers stopped consuming at {say.span(period.start)}, and did not attach again in "
        f"{say.span(period.duration)}. The process still runs.",
        "Look for what ends the consuming loop or task: an error that nothing reports, a cancellation or a timeout. "
        "Then subscribe again, or exit.",
        {"seconds": period.duration, "since": period.start},
    )


def poison_loop(curves: Curves) -> Finding | None:
    """The same messages come back again and again."""
    ledger, everything, remedy = curves.ledger, Window(0, np.inf), POISON_REMEDY
    failures = round(curves.gain(Worked, "failed", everything))
    for program in curves.programs:  # while a dependency is down, requeueing is right
        failures += program.last.requeued - round(sum(program.gain("requeued", fault) for fault in episodes(curves)))
    if ledger.failing and failures >= POISON_ATTEMPTS * ledger.failing:
        verb = "failed" if curves.evidence.workers else "came back after a nack or a reject"
        why = next((f" ({event.detail})" for event in curves.events(EventKind.ATTEMPT_FAILED)), "")
        cause = f"{say.counted(ledger.failing, 'message')} {verb} {failures:,} times in all{why}."
        still = longest_standstill(curves, whole_run(curves.history))
        if ledger.failing >= POISON_ATTEMPTS and still.start and still.end >= curves.times[-1] > still.start + LINGER:
            channels = max((program.last.channels for program in curves.programs), default=0)
            cause += f" From {say.span(still.start)} on, every message failed."
            cause += f" A consumer has opened {channels:,} channels." if channels > POISON_ATTEMPTS else ""
            remedy = "Look for something in the consumer that has broken or run out, such as a connection or a pool."
        return Finding("poison_loop", cause, remedy, {"messages": ledger.failing, "failures": failures})
    held = np.nan_to_num(curves.sampled("in_flight")).max(initial=1)
    again = ledger.tally.redelivered if ledger.tally and not episodes(curves) and not curves.evidence.deliveries else 0
    if again >= max(20, POISON_ATTEMPTS * held):  # more than consumers that reconnect would hand back
        return Finding("poison_loop", f"The broker redelivered {again:,} times.", remedy, {"redelivered": again})
    return None


def consumers_hung(curves: Curves) -> Finding | None:
    """Consumers are attached and messages wait, but acknowledgements or commits have stopped."""
    still, allowed = longest_standstill(curves, whole_run(curves.history)), standstill_allowed(curves)
    _, attached = curves.known(curves.sampled("consumers"), still)
    split = time_account(curves).split(still)
    if (
        still.duration <= allowed
        or not len(attached)
        or not attached[-1]
        or split.reworking > split.stuck
        or awaits_commit(curves, still)
        or (curves.by_witness and mostly_thrown_away(curves))
        or not outside_faults(curves, still)
    ):
        return _one_slot_hung(curves)
    _, in_flight = curves.known(curves.sampled("in_flight"), still)
    ended = curves.finished[curves.times > still.end].max(initial=0) > curves.known(curves.finished, still)[1].max()
    if (
        curves.setup.limits.consumers_redeliver
        and not curves.load_jobs
        and ended
        and not np.median(curves.known(curves.sampled("ready"), still)[1])
    ):
        return None  # such workers hold a job until its planned time, which only their events show
    what = "commits stalled" if curves.setup.commits_offsets else "nothing was finished"
    if len(in_flight) and in_flight[-1]:
        what = f"{round(in_flight[-1]):,} stayed unacknowledged"
    remedy = _hang_remedy(curves.programs, still)
    if ended:
        remedy = "They went on afterwards. Look for a long call, a lock, a pause or a retry with a long backoff."
    return Finding(
        "consumers_hung",
        f"With {say.counted(attached[-1], 'consumer')} attached, {what} for {say.span(still.duration)}, "
        f"from {say.span(still.start)} on.",
        remedy + (" Or handling outlasts the visibility timeout." if curves.setup.limits.visibility_timeout else ""),
        {"seconds": still.duration, "since": still.start, "in_flight": in_flight[-1] if len(in_flight) else None},
    )


def _one_slot_hung(curves: Curves) -> Finding | None:
    """A slot stands still for good, while others go on."""
    programs = {program.number: program for program in curves.programs}
    for still in time_account(curves).standstills:
        program, window = programs.get(still.consumer), still.window
        for_good = program and window.end >= min(program.life.end, curves.times[-1]) - curves.setup.sample_interval
        if program and for_good and window.duration > 2 * standstill_allowed(curves) and outside_faults(curves, window):
            who = f"{'A slot of c' if still.has_siblings else 'C'}onsumer {program.number}"
            cause = f"{who} has held {say.counted(still.held, 'message')} and finished none for "
            cause += f"{say.span(window.duration)}, from {say.span(window.start)} on."
            numbers = {"seconds": window.duration, "since": window.start, "in_flight": still.held}
            return Finding("consumers_hung", cause, _hang_remedy([program], window), numbers)
    return None


def _hang_remedy(programs: Sequence[ProgramCopy], still: Window) -> str:
    if (cpu := max((program.cpu(still) or 0 for program in programs), default=0)) > COMPUTING:
        what = "an endless loop, or a regular expression that backtracks"
        return f"A consumer used {say.percent(cpu)} of a core meanwhile: look for {what}."
    states = [program.last for program in programs]
    if not any(state.held for state in states) or any(state.acknowledged for state in states):
        return "Look for a call without a timeout, a deadlock or a missing acknowledgement."
    remedy = "No message was ever acknowledged. Check that the handler acknowledges, and that it returns."
    if full := next((state.prefetch for state in states if 1 < state.prefetch <= state.held), None):
        remedy += f" If it waits for a batch, that must fit in its prefetch of {full:,}."
    return remedy


def downstream_limit(curves: Curves) -> Finding | None:
    """With work waiting throughout, more consumers brought next to no more throughput."""
    serving = np.minimum(curves.sampled("consumers"), [len(s.ends) or np.inf for s in curves.samples])
    has_work = curves.backlog >= 5 * serving
    if curves.setup.commits_offsets:
        _, ends, positions = curves.partition_offsets
        has_work &= curves.at_each_sample((ends > positions).sum(axis=1)) >= serving
    else:
        has_work &= curves.sampled("ready") > 0
    paces = []
    for count in np.unique(serving[serving > 0]):
        at_count = has_work & (serving == count)
        period = max(runs(curves.times, at_count[:-1] & at_count[1:]), key=lambda w: w.duration, default=Window(0, 0))
        if period.duration >= max(1.5, 2 * curves.commit_interval) and outside_faults(curves, period):
            paces.append((int(count), finish_rate(curves, Window(period.start + 0.5, period.end)) or 0.0))
    for (few, before), (many, after) in pairwise(paces):
        if many >= 1.5 * few and before and after / before - 1 < (many / few - 1) / 4:
            return Finding(
                "downstream_limit",
                f"Going from {few} to {many} consumers took throughput from {say.rate(before)} to {say.rate(after)}.",
                "They share a limit, such as a database, a lock or an API. Raise that; more consumers will not help.",
                {"limit": after, "consumers_before": few, "consumers_after": many},
            )
    return None
