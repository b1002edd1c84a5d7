"""Checks on how soon the backlog is gone, after a load or a fault."""

from collections.abc import Callable, Sequence

from ... import arguments
from ...arguments import Duration
from ...recording.entries import Budget
from .. import wording as say
from ..diagnosis.causes import to_clear_in_time, why
from ..evidence import busy_host, old_counts
from ..evidence.needs import WHOLE_LOAD, Requirement
from ..evidence.readings import missing_samples
from ..measures.curves import Curves
from ..measures.messages.account.ids import first_ids, lost_ids
from ..measures.messages.drain import Drain, drain_of
from ..measures.messages.flow import episodes
from ..measures.time.profile import where_the_time_goes
from ..measures.time.stacks.hidden_work import hidden_work
from ..verdict import Check, Verdict, failed, host_was_busy, inconclusive, passed, worst_of
from ..windows import Stretch, Window, name_of, named
from .windowed import OWN_PACE


def drains_within(budget: Duration, *, after: Stretch | None = None) -> Check:
    """The backlog is back at its earlier level this soon after a phase. By default: empty, after the load."""
    return _drain_check("drains_within", "drain", budget, after, lambda _: [None])


def recovers_within(budget: Duration, *, after: Stretch | None = None) -> Check:
    """The backlog is back at its earlier level this soon after the end of a fault, by default of each."""
    return _drain_check("recovers_within", "recover", budget, after, episodes)


def _drain_check(
    check: str, verb: str, budget: Duration, after: Stretch | None, default: Callable[[Curves], Sequence[Window | None]]
) -> Check:
    """Makes a check on drain time. `default` gives the stretches to drain after, where None is the load."""
    seconds, name = arguments.seconds("budget", budget), name_of("after", after)
    question = f"whether the backlog {verb}s within {say.span(seconds)}"

    def stretches(curves: Curves) -> Sequence[Window | None]:
        return default(curves) if name is None else [named(curves.history, "after", name)]

    def window(curves: Curves) -> Window:
        start = min((stretch.start if stretch else 0.0 for stretch in stretches(curves)), default=0.0)
        ends = (_watched(curves, drain_of(curves, stretch), seconds).end for stretch in stretches(curves))
        return Window(start, max(ends, default=curves.history.end))

    def judge(curves: Curves) -> Verdict:
        if not (found := stretches(curves)):
            return inconclusive("there was no fault to recover from")
        if (last := found[-1]) and last.phase is None and last.end >= curves.history.end:
            return inconclusive(f"{last.name} outlasted the run")
        return worst_of([_judge(curves, stretch, seconds, verb) for stretch in found])

    def budgets(curves: Curves) -> list[Budget]:
        starts = [drain_of(curves, stretch).since for stretch in stretches(curves)]
        return [Budget(kind="drain", limit=seconds, start=start, end=start + seconds) for start in starts]

    # The drain after the load counts a consumer's hidden work. When that was gone in the midst of a run is unknown.
    hidden = Requirement.NOTHING if verb == "drain" and name is None else Requirement.NO_HIDDEN_WORK
    return Check(
        check,
        judge,
        needs=WHOLE_LOAD | Requirement.CONSUMPTION | hidden,  # one low reading in time shows a drain
        needs_to_fail=OWN_PACE,
        question=question,
        window=window,
        stretches={"after": name},
        watch=seconds,
        budgets=budgets,
        counts_failures=True,
    )


def _judge(curves: Curves, after: Window | None, budget: float, verb: str) -> Verdict:
    drain = drain_of(curves, after)
    origin = "the load" if after is None else after.name if after.phase is not None else f"the end of {after.name}"
    what = f"the backlog does not {verb} within {say.span(budget)} of {origin}"
    name, allowed = f"Time to {verb} after {origin}", f"{say.span(budget)} allowed"
    if drain.dropped:
        figures = f"{say.counted(drain.dropped, 'message')} left the queue without being processed"
        ids = first_ids(curves, lost_ids(curves))
        cause = "What expires, overflows, is rejected, fails for good or is deleted did not drain."
        verdict = failed(curves, what, figures, "The witness never saw them." if curves.by_witness else cause, ids)
        return verdict.showing(name, f"{drain.dropped:,} unprocessed", allowed)
    if drain.above < budget + curves.count_age and (flaw := old_counts.hide_a_backlog(curves, drain, budget)):
        return inconclusive(flaw)
    if drain.back is not None and drain.back <= budget:
        return passed(
            f"{verb}ed {say.span(drain.back)} after {origin}, from a peak of {say.amount(round(drain.peak))}; "
            f"{allowed}{_late_progress(curves)}"
        ).showing(name, say.span(drain.back), allowed)
    if (
        curves.reporting_delay
        and drain.above < budget + curves.reporting_delay
        and (drain.back is not None or drain.above >= budget)
    ):
        return inconclusive(f"{_shortfall(drain)}, but{_late_progress(curves)[1:]}")
    took = f"over {say.span(drain.above)}" if drain.back is None else say.span(drain.back)
    if _overdue(curves, drain, budget) and (overtime := _overtime(curves, drain, budget)):
        return failed(curves, what, *overtime).showing(name, took, allowed)
    if _overdue(curves, drain, budget):
        if excuse := busy_host.explains_slow_drain(curves, drain, budget):
            return host_was_busy(excuse)
        draining = Window(drain.since, drain.since + max(drain.above, curves.setup.sample_interval))
        remedy = to_clear_in_time(curves, draining, drain.level, budget)
        verdict = failed(curves, what, _shortfall(drain), f"{why(curves, draining)} {remedy}".strip())
        return verdict.showing(name, took, allowed)
    watched = _watched(curves, drain, budget)
    too_short = (
        f"the run ended {say.span(watched.duration)} after {origin}, with {say.amount(round(drain.left))} waiting; "
        f"give it a longer drain="
    )
    return inconclusive(str(missing_samples(curves, watched) or too_short))


def _overtime(curves: Curves, drain: Drain, budget: float) -> tuple[str, str] | None:
    """Describes a drain that the broker saw in time, and that the consumer's handlers did not finish."""
    hidden = hidden_work(curves)
    if not hidden or not (overtime := hidden.overtime) or overtime.window.start > drain.since + budget:
        return None
    how = "worked on for" if overtime.ended else "were still at work after"
    figures = f"the queue was empty, but the handlers {how} {say.span(drain.above)}"
    return figures, f"{where_the_time_goes(hidden.lines(overtime.window))}."


def _watched(curves: Curves, drain: Drain, budget: float) -> Window:
    return Window(drain.since, max(drain.since, min(curves.history.end, drain.since + (drain.back or budget))))


def _overdue(curves: Curves, drain: Drain, budget: float) -> bool:
    """Whether a reading shows the budget missed, or the first low one came late with none missing before it."""
    if drain.above >= budget:
        return True
    return drain.back is not None and drain.back - drain.above <= 3 * curves.setup.sample_interval


def _late_progress(curves: Curves) -> str:
    cause = "commits" if curves.setup.commits_offsets else "batches of acknowledgements"
    if curves.by_witness or not curves.commit_interval:
        cause = "the witness's readings" if curves.by_witness else "the broker's statistics"
    return f"; {cause} show progress up to {say.span(curves.reporting_delay)} late" if curves.reporting_delay else ""


def _shortfall(drain: Drain) -> str:
    if drain.back is not None:
        return f"it took {say.span(drain.back)}, from a peak of {say.amount(round(drain.peak))}"
    return f"{say.counted(round(drain.left), 'message')} still waiting after {say.span(drain.above)}"
