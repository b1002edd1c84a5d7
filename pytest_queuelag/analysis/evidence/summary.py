"""The quality of a run's evidence, in words."""

import numpy as np

from ...recording.entries import NotSampled, Sent
from .. import wording as say
from ..measures.curves import Curves
from ..measures.messages.disagreement import never_committed, witnessed_ahead
from ..measures.timeline import gaps
from ..windows import Window
from .own_producer import holder
from .relay import not_observed
from .sources import Level, ProgressSource
from .spans import why_spans_are_unused


def summary(curves: Curves) -> str:
    """The quality of the evidence, in one line."""
    planned = sum(phase.messages for phase in curves.setup.phases)
    run = Window(0, np.inf)
    sent, late, held = (curves.gain(Sent, field, run) for field in ("sent", "late", "held"))
    parts = [f"{say.amount(sent - late)} of {say.amount(planned)} sent on schedule"]
    if curves.setup.producer == "locustfile":
        parts = [f"{say.counted(sent, 'request')}, at the locustfile's own pace: a slow answer lowers the load"]
    if held >= 0.5:
        parts = [
            f"{say.amount(sent)} of {say.amount(planned)} sent, held back by {holder(curves)} for {say.span(held)}"
        ]
    if (yielded := curves.gain(Sent, "yielded", run)) >= 0.5:
        parts = [f"{say.amount(sent)} of {say.amount(planned)} sent, throttled by the backlog for {say.span(yielded)}"]
    if unanswered := curves.gain(Sent, "unknown", run):
        parts.append(f"{say.amount(unanswered)} of them never confirmed")
    if shed := curves.gain(Sent, "shed", run):
        parts.append(f"{say.amount(shed)} shed")
    if late:
        parts.append(f"{say.amount(late)} sent late")
    gap = gaps(curves.known(curves.backlog, run)[0], run, curves.history.end)[0].duration
    if curves.setup.hides_failures:
        parts.append("jobs that fail or are unknown to the worker would look finished")
    parts.append(f"longest gap between samples {gap:.1f} s")
    if reason := not_observed(curves):
        parts.append(f"the consumer's traffic was not observed, as {reason}")
    if unused := why_spans_are_unused(curves):
        parts.append(f"judged without spans, as {unused}")
    for missing in curves.history.all(NotSampled)[:1]:
        parts.append(f"the stacks of consumer {missing.consumer} were not sampled, as {missing.reason}")
    if requests := sum(curves.ledger.requests.values()):
        parts.append(say.counted(requests, "API request"))
    return "; ".join(parts)


def source(curves: Curves, level: Level) -> str:
    """What evidence of this level comes from, in this recording."""
    known = curves.evidence
    if level is Level.SPANS and curves.by_spans and never_committed(curves):
        return f"{ProgressSource.SPANS.value}; the group made no commit during the run"
    if level is not Level.OUTCOMES:
        return ProgressSource[level.name].value
    if curves.by_witness and never_committed(curves):
        count = say.counted(round(witnessed_ahead(curves)[-1]), "witnessed message")
        return f"{ProgressSource.WITNESS.value}; at the last reading, the broker still counted {count} as lag"
    if curves.setup.link and not known.witness:
        return f"what reached {curves.setup.link.destination}"
    if known.witness or known.witness_complete:
        return ProgressSource.WITNESS.value
    return ProgressSource.WORKERS.value if known.workers else "the job framework's reports"
