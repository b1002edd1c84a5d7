"""Findings about the broker."""

import numpy as np

from ...recording.causes import DropCause, Remedy
from ...recording.entries import Health, Sent
from .. import wording as say
from ..measures.curves import Curves
from ..measures.messages.account.wire import passed_records
from ..measures.messages.flow import blockages, window_of
from ..windows import Window, under_load
from .drops import seen_on_the_wire
from .finding import Finding
from .remedies import remedy_for

MIN_BYTES = 10 * 2**20  # a smaller backlog is lost in the noise of a broker's memory and of a shared disk
CORRELATION = 0.8


def broker_blocked(curves: Curves) -> Finding | None:
    """An alarm or a quota held the publishers."""
    announced = [blockage for blockage in blockages(curves) if blockage.announced]
    if announced:
        seconds = sum(window_of(curves, blockage).duration for blockage in announced)
        reason = ", ".join(sorted({blockage.reason for blockage in announced}))
        remedy = "Give the broker more room, or limit the queue's length so that it refuses before it blocks."
    elif (seconds := curves.gain(Sent, "throttled", Window(0, np.inf))) >= 0.5:
        reason, remedy = "a quota", "Raise the quota, or send fewer bytes."
    else:
        return None
    return Finding(
        "broker_blocked",
        f"The broker held publishers for {say.span(seconds)} ({reason}), so the lag was on their side.",
        remedy,
        {"seconds": seconds, "reason": reason},
    )


def messages_dropped(curves: Curves) -> Finding | None:
    """The backlog fell because messages left the queue unprocessed."""
    dead_letters = +curves.balance.dead_letters.reasons
    count = (curves.balance.dropped or 0) - curves.balance.fates.discarded - dead_letters.get("rejected", 0)
    count += curves.balance.set_aside  # which `dropped` leaves out
    count -= curves.ledger.removed.get(DropCause.FAILED_JOBS, 0)
    if (count := min(count, curves.balance.dropped or 0)) <= 0:  # failures that the test expects are no finding
        return None
    counted = {**dead_letters, **curves.ledger.removed}
    causes = ", ".join(f"{reason}: {number:,}" for reason, number in counted.items() if reason != "rejected")
    if not causes and curves.setup.keeps_position and not curves.setup.limits.drop_rules:
        causes = "retention" if curves.setup.commits_offsets else "trimming"
    remedy = "Add capacity, fix what fails, or raise the limit that removed them."
    if (
        curves.ledger.removed
        and not counted.keys() & set(DropCause)
        and not dead_letters
        and not curves.setup.limits.max_length
    ):
        remedy = "Find what removed them. A consumer that deletes or trims after reading must remove only what it read."
    if curves.evidence.witness_complete and curves.balance.by_the_broker == 0:
        causes, remedy = "taken, and never witnessed", remedy_for(curves.setup, Remedy.NO_RESULT)
    if skipped := passed_records(curves).skipped:
        causes = f"consumers skipped at least {skipped:,} with a seek"
        remedy = "Look for a seek to the end of a partition. If it is there to catch up, add capacity."
    if seen := seen_on_the_wire(curves, count):
        causes, remedy = seen
    unwritten = [] if curves.setup.producer == "harness" else ["a producer that never wrote them"]
    causes = causes or " or ".join([*curves.setup.limits.drop_rules, "rejection", "a purge", *unwritten])
    return Finding(
        "messages_dropped",
        f"{say.counted(count, 'message')} left the queue unprocessed ({causes}), which makes the backlog look better.",
        remedy,
        {"dropped": count},
    )


def resource_runway(curves: Curves) -> Finding | None:
    """A node's memory or disk fills along with the backlog."""
    window = under_load(curves.history)
    times, backlog = curves.known(curves.backlog, window)
    size = curves.message_size(window)
    stored = (backlog[-1] - backlog[0]) * size if len(times) >= 5 else 0
    if stored < MIN_BYTES:
        return None
    room: dict[tuple[str, str], list[tuple[float, int]]] = {}
    for health in (reading for reading in curves.history.all(Health) if reading.at <= window.end):
        for node in health.nodes:
            if node.memory is not None and node.memory_limit is not None:
                room.setdefault((node.node, "memory"), []).append((health.at, node.memory_limit - node.memory))
            if node.disk_free is not None and node.disk_free_limit is not None:
                room.setdefault((node.node, "disk"), []).append((health.at, node.disk_free - node.disk_free_limit))
    runways = []
    for (name, resource), points in room.items():
        at, left = np.array(points, dtype=np.float64).T
        # RabbitMQ renews these figures only every 5 to 10 s, and one step shows no pace.
        if len(set(left)) >= 3 and left[0] - left[-1] >= stored / 4:
            pace = -float(np.polyfit(at, left, 1)[0])
            if pace > 0 and np.corrcoef(-left, np.interp(at, times, backlog))[0, 1] >= CORRELATION:
                runways.append((max(0.0, left[-1]) / pace, name, resource, pace))
    if not runways:
        return None
    seconds, name, resource, pace = min(runways)
    return Finding(
        "resource_runway",
        f"The {resource} of {name} fills by {pace / 2**20:.3g} MiB/s along with the backlog, "
        f"and reaches its limit in {say.span(seconds)}.",
        "Stop the growth, or limit the queue, before the broker stops taking messages.",
        {"seconds": seconds, "node": name, "resource": resource, "bytes_per_second": pace},
    )
