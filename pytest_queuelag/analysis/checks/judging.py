"""What most checks have in common."""

from collections.abc import Callable

from msgspec import structs

from ...recording.entries import Budget, Sent
from ...recording.history import History
from .. import wording as say
from ..evidence import flaws as evidence
from ..measures.curves import Curves
from ..measures.flow import episodes
from ..verdict import Check, Verdict, failed, inconclusive
from ..windows import Stretch, Window, name_of, named


def windowed(
    check: str,
    question: str,
    during: Stretch | None,
    default: Callable[[History], Window],
    judge: Callable[[Curves, Window], Verdict],
    *,
    downstream: bool = False,
    budget: Budget | None = None,
    needs: str | None = None,
) -> Check:
    """A check over one stretch of a run, which is judged only if the load was what the test asked for."""
    name = name_of("during", during)

    def stretch(curves: Curves) -> Window:
        return default(curves.history) if name is None else named(curves.history, "during", name)

    def budgets(curves: Curves) -> list[Budget]:
        window = stretch(curves)
        return [structs.replace(budget, start=window.start, end=window.end)] if budget else []

    def guarded(curves: Curves) -> Verdict:
        window = stretch(curves)
        if flaw := evidence.broken_load(curves, window):
            return inconclusive(curves, question, flaw)
        return judge(curves, window)

    return Check(check, guarded, {"during": name}, downstream=downstream, budgets=budgets, needs=needs)


def consumers_fault(curves: Curves, window: Window, question: str, failure: Verdict) -> Verdict:
    """The failure, unless it may be down to our own workers being slower than they were told to be."""
    flaw = evidence.starved_workers(curves, window)
    return inconclusive(curves, question, flaw) if flaw else failure


def let_nothing_in(curves: Curves, window: Window, question: str) -> Verdict | None:
    """An empty queue proves nothing about lag if no message got into it."""
    so_far = Window(0, window.end)
    due = curves.gain(Sent, "due", window)
    raised = [f"The producer raised {event.detail}" for event in curves.events("publish_raised")[:1]]
    answers = [f"The first refusal: {event.detail}" for event in curves.events("refused")[:1]]
    if due >= 1 and curves.gain(Sent, "confirmed", Window(window.start, window.end + 1)) < 1:
        return failed(
            curves, f"the broker let nothing in{window.during}", f"0 of {say.amount(due)} confirmed", *raised, *answers
        )
    if flaw := evidence.vanished_load(curves, window, episodes(curves)):
        return inconclusive(curves, question, flaw)
    if not curves.gain(Sent, "due", so_far) and not curves.known(curves.backlog, so_far)[1].any():
        return inconclusive(curves, question, ". ".join(["no message was sent, and none was in the queue", *raised]))
    if _out_of_reach(curves, so_far):
        return inconclusive(curves, question, "no message was seen to reach this queue; is its name right?")
    return None


def _out_of_reach(curves: Curves, so_far: Window) -> bool:
    """Someone other than the harness was to fill the queue, and nothing shows that they did."""
    written = [sample.written for sample in curves.samples if sample.written is not None]
    if any(written) or curves.known(curves.backlog, so_far)[1].any():
        return False
    if curves.setup.fed:
        return curves.setup.producer != "harness" and bool(written) and not curves.ledger.processed
    tally = curves.ledger.tally
    return not (tally and tally.finished) and not curves.finish_rate(Window(0, curves.history.end))
