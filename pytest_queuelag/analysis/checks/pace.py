"""Checks on how many messages consumers finish, and that they keep at it."""

import numpy as np

from ... import arguments
from ...arguments import Duration
from ...recording.entries import Budget
from .. import wording as say
from ..diagnosis.causes import why
from ..evidence import busy_host, old_counts
from ..evidence.needs import Requirement
from ..measures.curves import Curves
from ..measures.messages.rates import arrival_rate, finish_rate
from ..measures.partitions.commits import USUAL_COMMIT_INTERVAL
from ..measures.time.standstill import (
    LONGEST_STANDSTILL,
    awaits_commit,
    longest_standstill,
    longest_unseen,
    pause_in_progress_allowed,
    stalled_partition,
    standstill_allowed,
    standstills,
)
from ..measures.timeline import gaps, rate_of
from ..verdict import Check, Verdict, failed, host_was_busy, inconclusive, passed
from ..windows import Stretch, Window, under_load, whole_run
from .windowed import OWN_PACE, windowed

RATE_TOLERANCE = 0.01  # messages in flight at a window's edges blur a rate by about this much
FINISHING = Requirement.PROGRESS | Requirement.CONSUMPTION | Requirement.NO_HIDDEN_WORK | Requirement.DROP_TIMES


def throughput_at_least(rate: float, *, during: Stretch | None = None) -> Check:
    """Consumers finish at least this many messages a second, on average and to within 1%."""
    wanted = arguments.number("rate", rate, low=0.001)
    question = f"whether throughput reaches {say.rate(wanted)}"

    def judge(curves: Curves, window: Window) -> Verdict:
        finish = finish_rate(curves, window)
        if flaw := old_counts.too_short(curves, window) or _unread_edge(curves, window):
            return inconclusive(flaw)
        if window.duration < 1:
            return inconclusive(f"{say.span(window.duration)} is too short to tell")
        if finish is None:
            return inconclusive("the harness cannot tell what arrives in this queue or leaves it")
        enough = wanted * (1 - RATE_TOLERANCE)
        figure = f"Throughput{window.during}", say.rate(finish), f"{say.rate(wanted)} needed"
        if finish >= enough and (flaw := old_counts.hide_a_rise(curves, window)):
            return inconclusive(flaw)
        if finish >= enough > finish - _only_estimated(curves, window) / window.duration:
            return inconclusive("the run ended in the midst of a batch; a longer drain= would tell")
        if finish >= enough:
            return passed(f"throughput is {say.rate(finish)}{window.during}; {say.rate(wanted)} needed").showing(
                *figure
            )
        _, backlog = curves.known(curves.backlog, window)
        on_offer = arrival_rate(curves, window) + (backlog[0] if len(backlog) else 0) / window.duration
        if on_offer < enough:
            return inconclusive(f"the load offered only {say.rate(on_offer)}")
        if finish + _uncommitted(curves, window, finish) / window.duration >= enough:
            apart = f"progress shows only every {say.span(curves.commit_interval)}"
            return inconclusive(f"{say.rate(finish)} were seen, but {apart}; a longer load would tell")
        if finish + (removed := _maybe_fetched(curves, window)) / window.duration >= enough:
            doubt = f"the consumers may also have had {say.counted(removed, 'record')} that compaction removed"
            return inconclusive(f"{say.rate(finish)} were seen, but {doubt}; a witness= would tell")
        if excuse := busy_host.explains_throughput(curves, window, enough):
            return host_was_busy(excuse)
        figures = f"{say.rate(finish)}, {say.rate(wanted)} needed"
        return failed(curves, f"throughput is too low{window.during}", figures, why(curves, window)).showing(*figure)

    return windowed(
        "throughput_at_least",
        question,
        during,
        judge,
        FINISHING | Requirement.ARRIVAL_COUNT,
        needs_to_fail=OWN_PACE | Requirement.PROGRESS,
        budget=Budget(kind="throughput", limit=wanted),
        over=under_load,
        counts_failures=True,
    )


def consumers_progress(*, stall: Duration | None = None, during: Stretch | None = None) -> Check:
    """While messages wait, consumers never go longer than `stall` without finishing one, on any partition.

    The default is 3 s, or three times their time for a message or between commits if that is more.
    """
    given = None if stall is None else arguments.seconds("stall", stall)
    question = "whether consumers make progress"

    def judge(curves: Curves, window: Window) -> Verdict:
        window = window.in_effect
        if flaw := old_counts.hide_a_standstill(curves):
            return inconclusive(flaw)
        allowed = given or pause_in_progress_allowed(curves)
        still = longest_standstill(curves, window)
        if (
            not curves.setup.prefetches
            and curves.reporting_delay
            and still.duration <= allowed + curves.reporting_delay
        ):
            still = longest_standstill(curves, window, ready_only=True)  # the jobs in hand may have ended long ago
        name, budget = f"Longest standstill{window.during}", f"{say.span(allowed)} allowed"
        if still.duration > allowed and awaits_commit(curves, still):
            return inconclusive(f"{_no_commit(still)}, which may be one long batch; a witness= would tell")
        if still.duration > allowed:
            if excuse := busy_host.explains_standstill(curves, window, allowed):
                return host_was_busy(excuse)
            verdict = failed(curves, f"consumers stood still{window.during}", f"{_idle(still)}, while messages waited")
            return verdict.showing(name, say.span(still.duration), budget)
        if stalled := stalled_partition(curves, window, for_one := max(allowed, standstill_allowed(curves))):
            where = f"partition {stalled.partition}"
            if stalled.proven:
                what, figures = f"{where} stood still{window.during}", f"{_idle(stalled.window)}, while messages waited"
                figure = f"Standstill of {where}", say.span(stalled.window.duration), f"{say.span(for_one)} allowed"
                return failed(curves, what, figures).showing(*figure)
            doubt = "its consumer may have been busy with others, and a longer drain= would tell"
            return inconclusive(f"on {where} {_idle(stalled.window)}; {doubt}")
        if unproven := _unproven_pause(curves, window):
            return inconclusive(f"{_no_commit(unproven)}, and the next may not have been due; a witness= would tell")
        if (unseen := longest_unseen(curves, window)).duration > max(allowed, curves.allowed_gap):
            when = f"for {say.span(unseen.duration)} from {say.span(unseen.start)} on"
            return inconclusive(f"the broker was not read {when}, and no progress was seen then")
        # Those that were on their way when the window opened say nothing about it.
        finish = finish_rate(curves, Window(min(window.start + 0.5, window.end), window.end))
        if finish is None:
            return inconclusive("the harness cannot tell what arrives in this queue or leaves it")
        if not finish:
            flaw = "it is too short to tell" if still.duration else "no message waited; a preload would give them work"
            return inconclusive(f"nothing was finished{window.during}, but {flaw}")
        verdict = passed(f"consumers kept going{window.during}, at {say.rate(finish)}")
        return verdict.showing(name, say.span(still.duration), budget)

    return windowed("consumers_progress", question, during, judge, FINISHING | Requirement.BACKLOG)


def _idle(window: Window) -> str:
    return f"nothing was finished for {say.span(window.duration)} from {say.span(window.start)} on"


def _no_commit(window: Window) -> str:
    return f"the group made no commit for {say.span(window.duration)} from {say.span(window.start)} on"


def _unproven_pause(curves: Curves, window: Window) -> Window | None:
    """A long pause in a group's commits that may be a hang, since it does not lie between two of them."""
    if not curves.by_commits:
        return None
    times, _, positions = curves.partition_offsets
    commits = times[1:][np.diff(positions, axis=0).any(axis=1)]
    usual = max(LONGEST_STANDSTILL, 1.5 * min(curves.commit_interval, USUAL_COMMIT_INTERVAL))
    for still in standstills(curves, window):
        last = not (commits > still.start).any()
        only = not (commits <= still.start).any() and not (commits > still.end + still.duration / 2).any()
        if still.duration > usual and (last or (only and still.duration > 2 * usual)):
            return still
    return None


def _uncommitted(curves: Curves, window: Window, finish: float) -> float:
    """The messages that may be done and not yet committed, where the window has too few commits to allow for them."""
    _, backlog = curves.known(curves.backlog, window)
    if not len(backlog) or finish != rate_of(curves.times, curves.finished, window):
        return 0.0
    return min(float(backlog[-1]), 2 * curves.commit_interval * finish)


def _only_estimated(curves: Curves, window: Window) -> float:
    """The messages that the finishing rate takes to be done by the window's end, and that no commit bore out."""
    if not curves.uneven_commits:
        return 0.0
    times, _, positions = curves.partition_offsets
    return float(np.interp(window.end, times, (curves.batches.done * (positions == positions[-1])).sum(axis=1)))


def _maybe_fetched(curves: Curves, window: Window) -> float:
    """The records that were removed ahead of the commits in the window, where nothing shows who had read them."""
    _, found = curves.known(np.maximum.accumulate(curves.sampled("superseded")), window)
    return 0.0 if curves.progress.by_outcomes or not len(found) else float(np.ptp(found))


def _unread_edge(curves: Curves, window: Window) -> str | None:
    """Why no rate is known: it is the difference of two counts, and needs a reading near each end of its window."""
    times, _ = curves.known(curves.finished, Window(0, np.inf))
    for gap in [] if curves.evidence.workers else gaps(times, whole_run(curves.history), curves.history.end):
        for edge in (window.start, window.end):
            if gap.duration > curves.allowed_gap and gap.start + 0.5 < edge < gap.end - 0.5:
                return f"the broker was not read around {say.span(edge)}, so the count there is unknown"
    return None
