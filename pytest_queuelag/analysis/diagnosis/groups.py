"""The finding that members keep dropping out of their consumer group."""

import numpy as np

from ...recording.causes import ConsumerEventKind as Kind
from ...recording.causes import EventKind
from .. import wording as say
from ..measures.curves import Curves
from ..measures.timeline import runs
from .faults import outside_faults, provoked
from .finding import Finding

EVICTIONS, REBALANCES = 2, 3


def rebalance_loop(curves: Curves) -> Finding | None:
    """Members keep dropping out of their group, so that their commits fail and their work is done again."""
    departures = [event for program in curves.programs for event in program.departures]
    out = [e for e in departures if e.kind in (Kind.LEFT, Kind.EVICTED) and not provoked(curves, e.at)]
    slow_poll = "Take fewer records in a poll, or raise max.poll.interval.ms above the time that one batch takes."
    if len(out) >= EVICTIONS:
        failed = sum(len(program.events(Kind.COMMIT_FAILED)) for program in curves.programs)
        reason = next((f" ({event.detail})" for event in out if event.detail), "")
        commits = f" {say.counted(failed, 'commit')} failed." if failed else ""
        if sum(event.kind == Kind.EVICTED for event in out) > len(out) / 2:
            cause = f"The broker evicted a member from the group {len(out)} times{reason}"
            remedy = f"Keep heartbeats going while a handler works, or raise session.timeout.ms. {slow_poll}"
        else:
            cause = f"A member left the group {len(out)} times{reason}, as a client does when it is not polled in time"
            remedy = f"{slow_poll} If the program closes its consumer after an error, keep it open."
        cause += f". Each time the group rebalanced, and what was not committed was read again.{commits}"
        return Finding("rebalance_loop", cause, remedy, {"evictions": len(out), "failed_commits": failed})
    if not curves.setup.partitions or any(program.last.fetched for program in curves.programs):
        return None
    unsettled = np.isnan(curves.sampled("consumers")) & ~np.isnan(curves.depth)
    spells = [spell for spell in runs(curves.times, unsettled[:-1]) if outside_faults(curves, spell)]
    seconds = sum(spell.duration for spell in spells)
    if curves.events(EventKind.SCALED) or seconds < (0.2 if len(spells) >= REBALANCES else 0.8) * curves.history.end:
        return None
    cause = f"The group rebalanced {say.counted(len(spells), 'time')}, for {say.span(seconds)} in all."
    return Finding("rebalance_loop", cause, slow_poll, {"seconds": seconds})
