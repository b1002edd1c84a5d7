"""Makes a check that judges one stretch of a run."""

from collections.abc import Callable

from msgspec import structs

from ...recording.entries import Budget
from ...recording.history import History
from ..evidence.known import Evidence
from ..evidence.needs import Need
from ..measures.curves import Curves
from ..verdict import Check, Verdict, every_queue
from ..windows import Stretch, Window, name_of, named

OWN_PACE = Need.LOAD | Need.WORKERS_PACE  # what a check needs before it may blame the consumers' pace


def windowed(
    check: str,
    question: str,
    during: Stretch | None,
    default: Callable[[History], Window],
    judge: Callable[[Curves, Window], Verdict],
    *,
    needs: Need,
    needs_to_fail: Need = Need.LOAD,
    covers: Callable[[Curves], bool] = every_queue,
    budget: Budget | None = None,
    feature: str | None = None,
) -> Check:
    name = name_of("during", during)

    def stretch(curves: Curves) -> Window:
        return default(curves.history) if name is None else named(curves.history, "during", name)

    def budgets(curves: Curves) -> list[Budget]:
        window = stretch(curves)
        return [structs.replace(budget, start=window.start, end=window.end)] if budget else []

    return Check(
        check,
        lambda curves: judge(curves, stretch(curves)),
        needs=needs,
        needs_to_fail=needs_to_fail,
        question=question,
        window=stretch,
        covers=covers,
        stretches={"during": name},
        budgets=budgets,
        feature=feature,
    )


def published_to(curves: Curves) -> bool:
    """Whether the publishers are judged on this queue: not on a later stage, unless the run has only such queues."""
    return curves.evidence.arrivals_known or not any(Evidence.planned(h.setup).arrivals_known for h in curves.run)
