"""Whether the relay read a program's traffic."""

from ...recording.causes import ConsumerEventKind, EventKind
from ...recording.entries import Traffic
from ..measures.timeline import Timeline


def not_observed(timeline: Timeline) -> str:
    """Why the relay did not read all of a program's traffic. Empty if it did, or if there is no program."""
    setup = timeline.setup.consumers
    if not setup.observed:
        return setup.not_observed
    if event := next((e for program in timeline.programs for e in program.events(ConsumerEventKind.UNREADABLE)), None):
        return f"the relay could not read it ({event.detail})"
    if timeline.first_event(EventKind.RELAY_DIED):  # every verdict says that
        return ""
    connected = {traffic.consumer for traffic in timeline.history.all(Traffic) if traffic.connects}
    had_time = [p for p in timeline.programs if not p.life.start or p.life.duration > timeline.allowed_gap]
    direct = [program.number for program in had_time if program.number not in connected]
    where = "its environment or command" if setup.kind == "composeservice" else "QUEUELAG_URL"
    return f"consumer {direct[0]} did not connect to the address in {where}" if direct else ""
