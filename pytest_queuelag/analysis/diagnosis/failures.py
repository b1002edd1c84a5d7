"""Gives every failed check a cause, also where the run has no finding that bears on it."""

from collections.abc import Callable, Sequence

from ..measures.curves import Curves
from ..verdict import Verdict
from ..windows import whole_run
from . import buffers, connections, groups, repeats
from .finding import Finding
from .states import time_spent
from .work import with_its_place

# For each check that is not about time: its own cause, and the findings that make that needless.
_OWN_CAUSES: dict[str, tuple[Callable[[Curves], Finding | None], set[str]]] = {
    "no_duplicates": (
        repeats.messages_repeated,
        {"redelivery_storm", "jobs_stalled", "repeated_after_rebalance", "link_duplicates", "rebalance_loop"},
    ),
    "error_rate_below": (repeats.attempts_failing, {"jobs_failing", "poison_loop", "messages_dropped"}),
    "memory_bounded": (buffers.unbounded_memory, set()),
    "consumers_never_blocked": (connections.consumer_blocked, {"consumer_blocked"}),
    "consumers_stay_attached": (groups.dropped_out, {"rebalance_loop", "connection_drops"}),
    "in_order": (repeats.out_of_order, set()),
}
_ABOUT_TIME = {"backlog", "drain", "throughput", "time_lag", "end_to_end"}  # kinds of budget


def further_causes(queues: Sequence[Curves], verdicts: Sequence[Verdict], found: Sequence[Finding]) -> list[Finding]:
    """Returns the causes that the run's findings leave open. Together they are never none, if a check has failed."""
    failed, codes = [verdict for verdict in verdicts if verdict.status == "fail"], {each.code for each in found}
    further = [
        with_its_place(curves, cause).of(curves.setup.queue)
        for check, (rule, explained_by) in _OWN_CAUSES.items()
        if any(verdict.check == check for verdict in failed) and not codes & explained_by
        for curves in queues
        if (cause := rule(curves))
    ]
    if found or further or not failed:
        return further
    read = [curves for curves in queues if curves.samples]
    if read and any(map(_is_about_time, failed)):
        slowest = max(read, key=lambda curves: curves.known(curves.waiting, whole_run(curves.history))[1].sum())
        return [time_spent(slowest).of(slowest.setup.queue)]
    for curves in queues:
        if cause := repeats.attempts_failing(curves):
            return [with_its_place(curves, cause).of(curves.setup.queue)]
    remedy = "Go by the figures of the failed check, and by the logs beside the report."
    return [Finding("unknown", "The run recorded no fault of the consumers or of the broker.", remedy)]


def _is_about_time(verdict: Verdict) -> bool:
    return verdict.check in ("lag_bounded", "consumers_progress") or any(b.kind in _ABOUT_TIME for b in verdict.budgets)
