"""Findings about the machine: other processes had its cores, or a consumer's process died."""

from ...recording.causes import EventKind
from ...recording.entries import ProcessExit
from .. import wording as say
from ..evidence.busy_host import NEARLY, is_stuck, loss_in_words, rise_with_and_without
from ..evidence.relay_failures import broken_relay
from ..measures.curves import Curves
from ..measures.messages.drain import IN_FLIGHT
from ..measures.messages.rates import arrival_rate
from ..measures.time.lost_time import CONSUMERS, RELAY, lost_time
from ..windows import under_load, whole_run
from .connections import exited_at_a_fault
from .finding import Finding

FEWEST_MESSAGES = 10  # that a busy host must have added to the backlog, and half a second of the load
MIB = 2**20
GROWN = (2, 50 * MIB)  # memory has grown if it rose by this factor, and by this many bytes
CRASHES = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP")

_LEAK = (
    "Look for what it keeps of each message, such as a list or a cache, and bound its prefetch and any queue inside it."
)


def host_busy(curves: Curves) -> Finding | None:
    """Most of the backlog is there because the consumers, the relay or a proxy had no core."""
    if not (lost := lost_time(curves)) or is_stuck(curves, lost):
        return None
    run, load = whole_run(curves.history), under_load(curves.history)
    arrival, most = arrival_rate(curves, load), float(lost.saved.max())
    rise, left = rise_with_and_without(curves, lost, load)
    peak, otherwise = (curves.known(s, run)[1].max(initial=0) for s in (curves.backlog, curves.backlog - lost.saved))
    grows_anyway = left > max((1 - NEARLY) * rise, IN_FLIGHT * arrival)
    if most < max(FEWEST_MESSAGES, arrival / 2) or otherwise > peak / 2 or grows_anyway:
        return None
    loss, part = loss_in_words(curves, lost, run), lost.largest_part(run)
    remedy = "Run the test with fewer things beside it, such as other tests or builds, or on a machine with more cores."
    return Finding(
        "host_busy",
        f"{loss[0].upper()}{loss[1:]}. With that time, the backlog would have peaked at about "
        f"{say.amount(round(otherwise))}, not {say.amount(round(peak))}.",
        f"{remedy} With observe=False, the consumer does without the relay." if part == RELAY else remedy,
        {
            "seconds": lost.during(lost.seconds, run),
            "messages": round(most),
            "part": "consumers" if part == CONSUMERS else part,
        },
    )


def service_exited(curves: Curves) -> Finding | None:
    """A process of `queuelag.service()` ended, and so the load was not what the test asked for."""
    if not (event := next(filter(None, (stage.first_event(EventKind.SERVICE_EXITED) for stage in curves.run)), None)):
        return None
    how = event.detail.partition("\n")[0]
    remedy = "See its log. The run says nothing about the consumers."
    return Finding("service_exited", f"At {say.span(event.at)}, {how}.", remedy, {"at": event.at})


def consumer_died(curves: Curves) -> Finding | None:
    """A copy of the program ended without being asked to, or a process of its pool died for want of memory."""
    if broken_relay(curves):  # which may be why
        return None
    exits = curves.history.all(ProcessExit)
    if not (events := curves.events(EventKind.CONSUMER_EXITED)):
        return next(filter(None, (_child_died(curves, each) for each in exits if each.child)), None)
    at_a_fault = exited_at_a_fault(curves)
    more = f" {say.counted(len(events) - 1, 'more consumer')} ended too." if events[1:] else ""
    if not (first := next((each for each in exits if not each.child), None)):  # earlier releases recorded only words
        how = events[0].detail.partition("\n")[0]
        cause = f"At {say.span(events[0].at)}, {how}.{more}"
        return at_a_fault or Finding("consumers_gone", cause, "See the end of its log.", {"exits": len(events)})
    error = f" The last error in its log: {first.error.rstrip('.')}." if first.error else ""
    if first.first_error:
        error = f" The first error in its log: {first.first_error.rstrip('.')}. The last: {first.error.rstrip('.')}."
    fault = {"fault": at_a_fault.numbers["fault"]} if at_a_fault else {}
    when = say.span(first.at) + (f", after the test injected the fault {fault['fault']!r}" if fault else "")
    cause = f"Consumer {first.consumer} {_how_it_ended(first)} at {when}{_memory(first)}.{more}{error}"
    remedy = at_a_fault.remedy if at_a_fault and not first.signal else _remedy(first)
    return Finding("consumers_gone", cause, remedy, {**_numbers(first), "exits": len(events), **fault})


def _child_died(curves: Curves, child: ProcessExit) -> Finding | None:
    """Pools also replace their processes on purpose, so one counts only with a sign of its death."""
    if child.at > curves.history.end or not (child.out_of_memory or (_grew(child) and curves.balance.lost)):
        return None
    how = "was killed for want of memory" if child.out_of_memory else "ended"
    cause = f"A process that consumer {child.consumer} had started {how} at {say.span(child.at)}{_memory(child)}."
    remedy = f"{_remedy(child) if child.out_of_memory else _LEAK} The message that it had must go back to the queue."
    return Finding("consumers_gone", cause, remedy, _numbers(child))


def _how_it_ended(end: ProcessExit) -> str:
    if end.out_of_memory:
        return "was killed by the kernel for want of memory"
    if end.code is None:
        return f"was killed by {end.signal}"
    return f"exited with {end.code}" + (f", which stands for {end.signal}," if end.signal else "")


def _memory(end: ProcessExit) -> str:
    if end.first_memory is None or end.last_memory is None:
        return ""
    earlier = f", up from {end.first_memory / MIB:,.0f} MiB" if _grew(end) else ""
    return f", with {end.last_memory / MIB:,.0f} MiB resident{earlier}"


def _grew(end: ProcessExit) -> bool:
    first, last = end.first_memory or 0, end.last_memory or 0
    return last > max(GROWN[0] * first, first + GROWN[1])


def _remedy(end: ProcessExit) -> str:
    out_of_memory = end.out_of_memory or "MemoryError" in end.error or "out of memory" in end.error
    if _grew(end) and (out_of_memory or end.signal == "SIGKILL"):
        return f"Its memory grew until then. {_LEAK}"
    if out_of_memory:
        return "Give it more memory, or look for the message or the batch for which it takes so much at once."
    if end.signal in CRASHES:
        return "It crashed in native code. See its log, and for Python set PYTHONFAULTHANDLER=1 to get the line."
    if end.signal:
        return (
            "The test did not send that signal. Look for what did, such as a memory limit, a watchdog or its own code."
        )
    if end.code == 0 and end.error:
        return (
            "If that error ended its consuming loop or thread, catch it where the message is handled. Otherwise look "
            "for a loop that ends when the queue is empty."
        )
    if end.code == 0:
        return "It must go on consuming until it is stopped. Look for a loop that ends when the queue is empty."
    if end.error:
        return "Catch that error where the message is handled, and reject the message or try it again."
    return "See the end of its log for why."


def _numbers(end: ProcessExit) -> dict[str, float | str | None]:
    return {
        "consumer": end.consumer,
        "at": end.at,
        "code": end.code,
        "signal": end.signal or None,
        "memory_before": end.first_memory,
        "memory_after": end.last_memory,
    }
