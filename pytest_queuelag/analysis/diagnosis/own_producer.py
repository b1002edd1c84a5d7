"""Findings about the user's own producer: a `publish=` function or locust users."""

from ...recording.entries import Sent
from .. import wording as say
from ..evidence.own_producer import in_words, unexpected_in
from ..measures.curves import Curves
from ..measures.latency.durations import durations
from ..windows import under_load, whole_run
from .finding import Finding

HELD = 0.2  # the share of the load's time at the cap on calls from which that cap sets the pace


def enqueue_failed(curves: Curves) -> Finding | None:
    """The producer failed to enqueue messages that the test does not expect to fail."""
    repeats_another = not curves.evidence.arrivals_known and curves is not next(iter(curves.run))
    if repeats_another or not (count := unexpected_in(curves, whole_run(curves.history))):
        return None
    policy = ", or refusals such as HTTP 429 with on_refusal=" if curves.setup.producer == "function" else ""
    return Finding(
        "enqueue_failed",
        f"Your producer {in_words(curves, count)}.",
        f"Mend the producer or the API that it calls, or expect those errors with may_fail={policy}.",
        {"messages": count},
    )


def producer_slow(curves: Curves) -> Finding | None:
    """Calls of `publish=` took so long that as many were in flight as may be, and due messages waited."""
    load = under_load(curves.history)
    held = curves.gain(Sent, "held", load)
    if curves.setup.producer != "function" or not curves.evidence.arrivals_known or held <= HELD * load.duration:
        return None
    calls = round(curves.column(Sent, "most_in_flight").max())
    latency = durations(curves.history, "publish_latency", None).percentile(50) or 0.0
    return Finding(
        "producer_slow",
        f"For {say.span(held)}, due messages waited because publish= had {say.counted(calls, 'call')} in flight, "
        f"its limit. The median time from a message's due time to its answer was {say.span(latency)}.",
        "Look at what the function waits for, such as the API or the broker. If it may take that long, raise "
        "max_in_flight=.",
        {"seconds": held, "calls": calls},
    )
