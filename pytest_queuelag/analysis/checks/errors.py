"""The check on how many publishes and handling attempts go wrong."""

from typing import Literal

from ... import arguments
from ...recording.causes import EventKind
from .. import wording as say
from ..evidence.needs import Requirement
from ..measures.curves import Curves
from ..measures.messages.errors import handling_errors, publish_errors
from ..measures.messages.job_failures import described, job_errors
from ..measures.time.calls import span_errors, span_gain
from ..verdict import Check, Verdict, failed, inconclusive, passed
from ..windows import Stretch, Window
from .windowed import on_publishers, published_to, windowed


def error_rate_below(
    share: float | str, *, of: Literal["publishes", "handling"] | None = None, during: Stretch | None = None
) -> Check:
    """Unconfirmed publishes, and messages that fail or are dropped, each stay below this share. `of` picks one."""
    limit = arguments.share("share", share)
    if of is not None:
        arguments.choice("of", of, ("publishes", "handling"))
    question = f"whether errors stay below {say.percent(limit)}"

    def judge(curves: Curves, window: Window) -> Verdict:
        span = window if window.name else Window(0, float("inf"))
        sides = [] if of == "publishes" else [handling_errors(curves, span)]
        if of == "publishes" or (of is None and published_to(curves)):
            sides.insert(0, publish_errors(curves, span))
        counted = [side for side in sides if side.total >= 1]
        worst, figures = max((side.share for side in counted), default=0), "; ".join(map(str, counted))
        figure = f"Error rate{window.during}", say.percent(worst), f"must stay below {say.percent(limit)}"
        if worst and worst >= limit:
            what = f"the error rate is {say.percent(worst)}{window.during}, not below {say.percent(limit)}"
            frequent = [described(error) for error in job_errors(curves)]
            kinds = (EventKind.PUBLISH_RAISED,) if frequent else (EventKind.ATTEMPT_FAILED, EventKind.PUBLISH_RAISED)
            frequent = frequent or [text for text, _ in span_errors(curves) if of != "publishes"]
            errors = [*(event.detail for event in curves.events(*kinds)), *frequent][:3]
            return failed(curves, what, "; ".join(str(side) for side in counted if side.bad), *errors).showing(*figure)
        if sides[-1].total < 1:
            verb = "published" if of == "publishes" else "handled"
            return inconclusive(f"nothing was {verb}{window.during}")
        for side in counted:
            if side.unplaced and side.bad + side.unplaced >= limit * side.total:
                hidden = curves.balance.fates.hidden_by_compaction() if side is sides[-1] else None
                if not hidden and side is sides[-1] and span_gain(curves, "recovered", span):
                    hidden = "their handlers went on after a call had failed; a witness= would tell"
                why = f": {hidden}" if hidden and of != "publishes" else ""
                return inconclusive(f"{side}, and so may {round(side.unplaced):,} more have{why}")
        return passed(f"the error rate is {say.percent(worst)}{window.during}: {figures}").showing(*figure)

    if of == "publishes":
        return on_publishers("error_rate_below", question, during, judge, Requirement.LOAD)
    needs = Requirement.BACKLOG | Requirement.PROGRESS | Requirement.OUTCOMES
    return windowed("error_rate_below", question, during, judge, needs, follows_messages=True)
