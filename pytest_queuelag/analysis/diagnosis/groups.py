"""Findings about consumer groups: members that drop out, and a group that the test has wrong."""

import numpy as np

from ...recording.causes import ConsumerEventKind, Remedy
from .. import wording as say
from ..measures.curves import Curves
from ..measures.partitions.dropouts import Dropout, departures, dropouts, first_disturbance, keeps_dropping_out
from ..measures.time.standstill import LONGEST_STANDSTILL
from ..measures.timeline import runs
from ..windows import Window
from .faults import outside_faults
from .finding import Finding
from .remedies import remedy_for
from .rewinds import poison_loop

REBALANCES = 3


def rebalance_loop(curves: Curves) -> Finding | None:
    """Members keep dropping out of their group, so that their commits fail and their work is done again."""
    if not curves.setup.commits_offsets:
        return None
    seen = dropouts(curves)
    before_any_commit = any(each.back for each in seen) and not np.nan_to_num(curves.taken).any()
    if not keeps_dropping_out(curves) and not before_any_commit:
        return _seldom_stable(curves)
    if any(each.back for each in seen):
        return _loop_on_the_wire(curves, seen)
    count = departures(curves)
    return Finding(
        "rebalance_loop",
        f"A member dropped out of the group {count:,} times. Each time the group rebalanced, and what was not "
        "committed was read again.",
        "The consumer's log says why; most often it is not polled in time. "
        + remedy_for(curves.setup, Remedy.SLOW_POLLS),
        {"evictions": count},
    )


def dropped_out(curves: Curves) -> Finding | None:
    """A member dropped out of its group, also if only once."""
    seen = dropouts(curves) if curves.setup.commits_offsets else []
    return _loop_on_the_wire(curves, seen) if seen else None


def _loop_on_the_wire(curves: Curves, seen: list[Dropout]) -> Finding | None:
    times, evicted = say.counted(len(seen), "time"), [each for each in seen if each.evicted]
    alike = evicted if len(evicted) > len(seen) / 2 else [each for each in seen if not each.evicted]
    reason = next((f" ({each.reason})" for each in alike if each.reason), "")
    if alike is evicted:
        cause = f"The broker evicted a member from the group {times}{reason}"
        remedy = remedy_for(curves.setup, Remedy.EVICTED)
    elif sum(each.reopened for each in alike) > sum(each.back for each in alike) / 2:
        if poison_loop(curves, by=seen[0].at):  # which is what makes it start again
            return None
        cause = f"The program closed its consumer and opened a new one {times}{reason}"
        remedy = "Keep one consumer open. If an error closes it, see the log and catch that error in the handler."
    else:
        cause = f"A member left the group {times}{reason}, as a client does when it is not polled in time"
        remedy = remedy_for(curves.setup, Remedy.SLOW_POLLS)
    failed = sum(len(program.events(ConsumerEventKind.COMMIT_FAILED)) for program in curves.programs)
    cause += ". Each time the group rebalanced, and what was not committed was read again."
    cause += f" {say.counted(failed, 'commit')} failed." if failed else ""
    return Finding("rebalance_loop", cause, remedy, {"evictions": len(seen), "failed_commits": failed})


def _seldom_stable(curves: Curves) -> Finding | None:
    """With timeouts of minutes, a run may end before any member has dropped out."""
    unsettled = np.isnan(curves.sampled("consumers")) & ~np.isnan(curves.depth)
    unsettled &= curves.times < first_disturbance(curves)
    spells = list(runs(curves.times, unsettled[:-1]))
    seconds = sum(spell.duration for spell in spells)
    if seconds <= max(LONGEST_STANDSTILL, (0.2 if len(spells) >= REBALANCES else 0.8) * curves.history.end):
        return None
    cause = f"The group rebalanced {say.counted(len(spells), 'time')}, for {say.span(seconds)} in all."
    remedy = "A rebalance waits until every member has finished its batch. Take fewer records in a poll."
    return Finding("rebalance_loop", cause, remedy, {"seconds": seconds})


def retries_in_another_group(curves: Curves) -> Finding | None:
    """Retries wait and never get fewer, while the program reads their topic in another group than the run watches."""
    _, retries = curves.known(curves.sampled("retries"), Window(0, curves.history.end))
    if not retries.any() or (np.diff(retries) < 0).any():
        return None
    for topic, watched in curves.setup.retry_groups.items():
        groups = {program.last.other_queues.get(topic, "") for program in curves.programs} - {""}
        if groups and watched not in groups:
            other = min(groups)
            cause = f"The consumer reads {topic} under the group {other!r}, and this run watches {watched!r} there."
            return Finding("no_commits", cause, f"Give the retry queue group={other!r}.", {"group": other})
    return None


def consumers_gone(curves: Curves) -> Finding | None:
    """A program has left its group and closed its connections, while its process goes on."""
    for program in curves.programs:
        left = program.events(ConsumerEventKind.LEFT)
        if left and program.last.connections < program.at(left[-1].at - 1).connections:
            remedy = "See its log for the error that ended its loop. Catch that in the handler, or exit and restart."
            return _missing(curves, "consumers_gone", "disconnected and left the group", remedy)
    return None


def consumers_hung(curves: Curves) -> Finding | None:
    """A program has stopped for so long that it is no longer in its group."""
    remedy = (
        "It has stopped polling or sending heartbeats. Look for a call without a timeout, a deadlock, or an error "
        "that ended its loop."
    )
    return _missing(curves, "consumers_hung", "dropped out of the group", remedy)


def _missing(curves: Curves, code: str, how: str, remedy: str) -> Finding | None:
    """A finding if the group had all running copies as members, and has had fewer since, while records wait."""
    end = curves.history.end
    running = sum(program.life.end >= end for program in curves.programs)
    times, members = curves.known(curves.sampled("consumers"), Window(0, end))
    complete = np.flatnonzero(members >= running)
    if not curves.setup.commits_offsets or not len(complete) or members[-1] >= running:
        return None
    out = Window(float(times[complete[-1] + 1]), end)
    if out.duration <= LONGEST_STANDSTILL or not outside_faults(curves, out) or not curves.backlog[-1] > 0:
        return None
    who = f"{running - round(members[-1])} of {running} consumers" if running > 1 else "The consumer"
    cause = f"{who} {how} at {say.span(out.start)}, and did not join again in {say.span(out.duration)}."
    return Finding(code, f"{cause} The process still runs.", remedy, {"seconds": out.duration, "since": out.start})
