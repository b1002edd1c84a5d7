"""Findings that a few messages take most of the time."""

from .. import wording as say
from ..measures.curves import Curves
from ..measures.latency.durations import Durations, durations
from ..measures.messages.flow import episodes
from ..measures.messages.rates import finish_rate
from ..measures.time.pace import at_work
from ..measures.time.profile import profile_of
from ..windows import under_load
from .finding import Finding
from .states import lags

OUTLIER_RATIO, OUTLIER_SECONDS = 10, 0.2
FEW = 0.25  # waits for each message


def few_long_waits(curves: Curves) -> Finding | None:
    """Consumers that lag spend most of their time in long waits on one line, far fewer than there are messages."""
    window = under_load(curves.history)
    lines, finished = profile_of(curves, window), (finish_rate(curves, window) or 0) * window.duration
    if not lines or not (line := lines[0]).waits or line.share * line.in_waits < 0.5 or not lags(curves):
        return None
    wait, others = line.seconds * line.in_waits / line.waits, line.seconds * (1 / line.share - 1) / max(finished, 1)
    if line.waits > FEW * finished or wait < max(OUTLIER_SECONDS, OUTLIER_RATIO * others):
        return None
    behind = ", and all behind them on their partition wait" if curves.setup.commits_offsets else ""
    return Finding(
        "slow_outliers",
        f"The handlers made {say.counted(line.waits, 'long wait')} of about {say.span(wait)} while they finished "
        f"{round(finished):,} messages. So a few messages or batches take most of the time{behind}.",
        "If that is a retry, a rate limit or a slow kind of message, move those to a queue of their own. "
        "Otherwise shorten that wait, or give it a timeout.",
        {"waits": line.waits, "wait": wait},
    )


def held_up_by_failures(curves: Curves) -> Finding | None:
    """Consumers that lag spend most of their time on a few messages, which they reject in the end."""
    totals = [program.last for program in at_work(curves, under_load(curves.history))]
    rejected, done = sum(total.rejected for total in totals), sum(total.acknowledged for total in totals)
    wasted, work = sum(total.rejected_work for total in totals), sum(total.work for total in totals)
    if not rejected or wasted < work / 2 or not lags(curves):
        return None
    each, usual = wasted / rejected, (work - wasted) / max(done, 1)
    if not done or each < max(OUTLIER_SECONDS, OUTLIER_RATIO * usual):
        return None
    return Finding(
        "consumers_hung",
        f"The consumers spent {wasted / work:.0%} of their working time on {say.counted(rejected, 'message')} that "
        f"they then rejected: {say.span(each)} on each, and {say.span(usual)} on any other.",
        "Look for a retry with a backoff, or a timeout, inside the handler. Reject at once, and let the message wait "
        "in a retry queue.",
        {"seconds": each, "rejected": rejected},
    )


def slow_outliers(curves: Curves) -> Finding | None:
    """The median handling time is normal, and the 99th percentile is huge."""
    handling = durations(curves.history, "handling")
    median, tail = handling.percentile(50), handling.percentile(99)
    if median is None or tail is None or tail < max(OUTLIER_SECONDS, OUTLIER_RATIO * median):
        return None
    parts = handling.parts
    if (of_tasks := any(part.by_framework for part in parts)) and not lags(curves):  # tasks are meant to differ
        return None
    estimated = not curves.evidence.workers and not of_tasks
    if estimated and (episodes(curves) or not at_work(curves, under_load(curves.history))):
        return None
    later = Durations(part for part in parts if part.due > tail)
    if not curves.evidence.workers and later.count > handling.count / 2 and not later.above(tail / 2):
        return None  # the program was only slow to warm up
    types = {part.type for part in parts}
    slow = {name: Durations(part for part in parts if part.type == name).above(tail / 2) for name in types}
    worst = max(slow, key=lambda name: slow[name]) if len(types) > 1 else None
    named = f" {say.percent(slow[worst] / sum(slow.values()))} of the slow ones are of type {worst!r}." if worst else ""
    return Finding(
        "slow_outliers",
        f"The median message takes {say.span(median)}, but p99 is {say.span(tail)}.{named}",
        "Give the slow ones a queue of their own, or a timeout."
        + ("" if worst else " To find them, give the load's messages a type=."),
        {"median": median, "p99": tail, "type": worst},
    )
