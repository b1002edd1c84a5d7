"""Whether the user's own producer, a `publish=` function or locust users, enqueued the whole load."""

import numpy as np

from ...recording.causes import EventKind
from .. import wording as say
from ..measures.curves import Curves
from ..windows import Window
from .flaw import Flaw, FlawKind

NAMED = 3  # kinds of error


def failed_to_enqueue(curves: Curves, window: Window) -> Flaw | None:
    """Load that never reached the queue was not tested."""
    if not (count := unexpected_in(curves, window)):
        return None
    return Flaw(FlawKind.LOAD_MISSING, f"your producer {in_words(curves, count)}, so the load was not tested in full")


def holder(curves: Curves) -> str:
    """Names what refuses messages or holds them back, as far as the run can see."""
    return "the broker" if curves.setup.producer == "harness" else "your producer"


def unexpected_in(curves: Curves, window: Window) -> int:
    """A window that begins after the load, as that of a drain does, depends on all of the load."""
    if not curves.not_enqueued:
        return 0
    end = curves.setup.phases[-1].end
    start = 0 if window.start >= end else window.start
    return curves.not_enqueued.unexpected(Window(start, np.inf if window.end >= end else window.end))


def in_words(curves: Curves, count: int) -> str:
    """Says how many messages were not enqueued, with the most frequent errors of the whole run."""
    found = curves.not_enqueued
    assert found
    texts = {event.detail.partition(":")[0]: event.detail for event in curves.events(EventKind.PUBLISH_RAISED)}
    texts["False"] = "returned False"
    errors = [
        f"{n:,} x {texts.get(reason, reason).splitlines()[0].rstrip(':. ')}"
        for reason, n in found.reasons.most_common(NAMED)
    ]
    errors += ["and others"] * (len(found.reasons) > NAMED)
    allowed = f", where may_fail= allows {found.allowed:,}" if found.allowed else ""
    named = f" ({'; '.join(errors)})" if errors else ""
    return f"failed to enqueue {count:,} of {say.counted(found.calls, 'message')}{named}{allowed}"
