"""Says which of a stack's containers are not ready, and why."""

from collections.abc import Collection
from typing import Any, NamedTuple

from .model import Model
from .project import READ_ONLY, SERVICE_LABEL, TAIL_LINES, Project


class Trouble(NamedTuple):
    container: Any
    state: str
    final: bool  # whether waiting cannot help


def troubles(project: Project, model: Model, services: Collection[str]) -> list[Trouble]:
    """Returns the containers of these services that are not ready, the worst first."""
    needs = [need for service in model["services"].values() for need in service.get("depends_on", {}).items()]
    must_end = {name for name, need in needs if need["condition"] == "service_completed_successfully"}
    found = []
    for container in project.containers():
        if (name := container.labels[SERVICE_LABEL]) in services:
            state, final = state_of(container.attrs["State"], must_end=name in must_end)
            found += [Trouble(container, state, final)] if state else []
    return sorted(found, key=lambda trouble: not trouble.final)


def state_of(state: Model, *, must_end: bool) -> tuple[str, bool]:
    """Returns what keeps a container from being ready, if anything, and whether that is final."""
    status, health = state["Status"], (state.get("Health") or {}).get("Status", "healthy")
    if status in ("exited", "dead"):
        return (f"exited with code {state['ExitCode']}", True) if state["ExitCode"] else ("", False)
    if status != "running":
        return {"created": "has not started", "restarting": "keeps exiting"}.get(status, f"is {status}"), False
    if health != "healthy":
        return ("is unhealthy", True) if health == "unhealthy" else ("is not healthy yet", False)
    return "has not finished" if must_end else "", False


def described(project: Project, found: list[Trouble]) -> str:
    """Tells of the containers that failed, or else of those that the others wait for, each with the end of its log."""
    started = [trouble for trouble in found if trouble.container.status != "created"]
    parts = []
    for container, state, _ in ([trouble for trouble in found if trouble.final] or started)[:3]:
        log = project.log(container, TAIL_LINES).rstrip()
        parts.append(f"The service {container.labels[SERVICE_LABEL]!r} {state}.")
        for check in ((container.attrs["State"].get("Health") or {}).get("Log") or [])[-1:]:
            parts.append(project.redact(f"Its health check gave {check['ExitCode']}: {check['Output']}").rstrip()[:500])
        parts.append(f"Its log ends:\n{log}" if log else "It wrote nothing.")
    return "\n".join(parts)


def with_advice(text: str) -> str:
    return f"{text}\n{READ_ONLY}" if "read-only file system" in text.lower() else text
