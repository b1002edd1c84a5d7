"""Checks on the consumers' connections: that they come back after a fault, and are neither blocked nor dropped."""

from ... import arguments
from ...arguments import Duration
from ...recording.causes import ConsumerEventKind
from .. import wording as say
from ..evidence.needs import Requirement
from ..measures.curves import Curves
from ..measures.time.consumer_count import attached_before_and_after, involuntary_departures
from ..verdict import Check, Verdict, failed, inconclusive, passed
from ..windows import Stretch, Window
from .windowed import published_to, windowed


def consumers_return(within: Duration, *, after: Stretch) -> Check:
    """When the run ends, as many consumers are attached as before a fault. They get this long after its end."""
    budget = arguments.seconds("within", within)

    def judge(curves: Curves, fault: Window) -> Verdict:
        before, at_the_end = attached_before_and_after(curves, fault)
        watched = curves.history.end - fault.end
        if not before:
            return inconclusive(f"no consumer was seen to be attached before {fault.name}")
        figure = f"Consumers attached after {fault.name}", f"{at_the_end:,}", f"{before:,} needed"
        if at_the_end >= before and watched > 0:
            message = f"{at_the_end:,} of {say.counted(before, 'consumer')} attached after {fault.name}"
            return passed(message).showing(*figure)
        if watched < budget:
            return inconclusive(f"the run ended {say.span(watched)} after {fault.name}")
        figures = f"{at_the_end:,} of {before:,} were attached {say.span(watched)} later"
        return failed(curves, f"consumers did not come back after {fault.name}", figures).showing(*figure)

    def has_consumers(curves: Curves) -> bool:
        return bool((curves.sampled("consumers") > 0).any())

    question = "whether the consumers come back"
    return windowed("consumers_return", question, after, judge, Requirement.BACKLOG, covers=has_consumers)


def consumers_never_blocked() -> Check:
    """No alarm blocks a connection on which an observed program consumes, as it does if the program publishes there."""

    def judge(curves: Curves) -> Verdict:
        if blocked := [event for program in curves.programs for event in program.events(ConsumerEventKind.BLOCKED)]:
            figures = f"consumer {blocked[0].consumer} at {say.span(blocked[0].at)} ({blocked[0].detail})"
            return failed(curves, "the broker blocked a consuming connection", figures)
        if not any(program.last.delivered for program in curves.programs):
            return inconclusive("the relay saw no delivery to a consumer")
        return passed("no consuming connection was blocked")

    return Check("consumers_never_blocked", judge, needs=Requirement.NOTHING, question="whether consumers were blocked")


def consumers_stay_attached() -> Check:
    """The broker ends no observed program's subscription, and none drops out of its group."""

    def judge(curves: Curves) -> Verdict:
        if drops := involuntary_departures(curves):
            figures = f"consumer {drops[0].consumer} at {say.span(drops[0].at)} ({drops[0].detail or drops[0].kind})"
            return failed(curves, "a consumer dropped out", figures)
        if not any(program.last.connects for program in curves.programs):
            return inconclusive("the relay saw no consumer")
        return passed("no consumer dropped out")

    question = "whether consumers stay attached"
    return Check("consumers_stay_attached", judge, needs=Requirement.NOTHING, question=question, covers=published_to)
