"""Time lag: exact where the harness saw the deliveries, and inferred where it did not."""

from ...recording.entries import Timings
from .. import wording as say
from ..evidence import flaws as evidence
from ..windows import Window
from .curves import Curves
from .durations import Durations, due_in, durations
from .inferred_lag import inferred_timings, resolution


def is_exact(curves: Curves) -> bool:
    seen = any(part.kind == "time_lag" for part in curves.history.all(Timings))
    return curves.setup.consumers.observed and seen


def time_lag(curves: Curves, window: Window | None = None) -> Durations:
    if is_exact(curves):
        return durations(curves.history, "time_lag", window)
    parts = [part for lane in inferred_timings(curves).values() for part in lane if due_in(part, window)]
    return Durations(parts, resolution(curves))


def time_lag_by_partition(curves: Curves) -> dict[int, Durations]:
    return {number: Durations(parts, resolution(curves)) for number, parts in inferred_timings(curves).items()}


def method(curves: Curves) -> str:
    """What an inferred figure rests on."""
    if is_exact(curves):
        return ""
    note = f"Inferred from the broker's progress, to within {say.span(resolution(curves))}"
    if interval := curves.commit_interval:
        note += f": the consumer commits every {say.span(interval)}, and its pace in between is taken to be even"
    tally = curves.ledger.tally
    if tally and tally.redelivered:
        note += f". {tally.redelivered:,} redeliveries broke the order, so single messages may have waited longer"
    return f"{note}."


def may_be_too_low(curves: Curves) -> str | None:
    """Why the figure may be far too low. First in, first out gives the shortest longest wait there is."""
    if is_exact(curves):
        untimed = not curves.setup.fed and curves.ledger.final_backlog != 0
        return "messages may still wait in this queue, whose age the harness does not know" if untimed else None
    if curves.dropped_in_all:
        return f"{curves.dropped_in_all:,} messages were dropped, which from outside looks like being taken"
    if len(curves.ledger.priorities) > 1 and not curves.setup.partitions:
        return "with priorities the queue is not first in, first out, so low ones may have waited far longer"
    return evidence.uncounted_drops(curves)
