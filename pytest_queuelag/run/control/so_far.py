"""The curves of a run that is still going on."""

import copy
import time
from collections.abc import Sequence

from msgspec.structs import replace

from ...analysis.measures.curves import RunCurves
from ...recording.entries import End
from ...recording.history import History
from ..plan import RunPlan
from ..sampling.queue_recorder import QueueRecorder

REST = 20  # times as long as a look took, since looks get dearer as the run grows


def curves_so_far(plan: RunPlan, recorders: Sequence[QueueRecorder], now: float) -> RunCurves:
    past = copy.copy(plan.schedule)
    past.cut(now)
    return RunCurves([History([replace(r.setup, phases=past.spans), *r.since(0), End(at=now)]) for r in recorders])


def pause_after(began: float, at_least: float) -> float:
    """Returns how long to wait after a look at the curves that began at this moment of the monotonic clock."""
    return max(at_least, REST * (time.monotonic() - began))
