"""The check that a backlog stays in the broker, and does not move into the consumers' memory."""

import numpy as np

from ... import arguments
from .. import wording as say
from ..evidence.needs import WHOLE_LOAD, Requirement
from ..measures.curves import Curves
from ..measures.messages.buffered import Buffered, buffered
from ..verdict import Check, Verdict, failed, inconclusive, passed
from .windowed import published_to

MIB = 2**20
GROWTH = 256 * MIB  # that a copy may add by default, or its own size if that is more: a JVM's heap grows as it warms up
SETTLED = 0.02  # of the backlog: a buffer that gains more in the run's last third is still filling


def memory_bounded(*, growth: int | str | None = None) -> Check:
    """Programs that start on a large backlog leave most of it in the broker, and none grows by more than `growth`."""
    allowed = None if growth is None else arguments.size("growth", growth)
    what = "the consumers' memory grows with the backlog"

    def judge(curves: Curves) -> Verdict:
        if (found := buffered(curves)) is None or found.memory is None:
            return inconclusive("nothing shows what the consumers hold; run them as an observed Command or Container")
        (first, most), peak = found.memory, round(found.messages.max())
        figures = (
            f"they held up to {peak:,} of {say.counted(found.backlog, 'message')}, "
            f"and a copy went from {first / MIB:,.0f} to {most / MIB:,.0f} MiB"
        )
        limit = allowed or max(GROWTH, first)
        grown = "Growth of a copy's memory", f"{(most - first) / MIB:,.0f} MiB", f"{limit / MIB:,.0f} MiB allowed"
        held = "Backlog held by consumers", f"{peak:,} of {say.amount(found.backlog)}"
        if found.prefetch == 0:
            return failed(curves, what, f"with no prefetch limit, {figures}").showing(*held, "needs a prefetch limit")
        if most - first > limit:
            return failed(curves, what, figures).showing(*grown)
        if found.received >= found.backlog > (found.prefetch or 0) and found.messages[-1] > found.backlog / 2:
            if curves.by_commits and not _committed_since_the_peak(found):
                return inconclusive(f"{figures}, but may have finished them; a longer run or a witness= would tell")
            return failed(curves, what, figures).showing(*held, "most must stay in the broker")
        earlier = found.messages[found.times <= found.times[-1] * 2 / 3].max(initial=0)
        if peak - earlier > SETTLED * found.backlog and peak > (found.prefetch or 0):
            return inconclusive(f"{figures}, and were still taking more; a longer run would tell")
        return passed(f"memory is bounded: {figures}").showing(*grown)

    question, needs = "whether memory is bounded", WHOLE_LOAD | Requirement.BACKLOG | Requirement.CONSUMPTION
    return Check("memory_bounded", judge, needs=needs, question=question, covers=published_to)


def _committed_since_the_peak(found: Buffered) -> bool:
    return bool(found.messages[-1] < np.max(found.messages))
