"""Corrects the slots by a Python program's stacks: one that has messages is working only while a handler runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ...windows import Window, whole_run
from ..curves import Curves
from ..messages.disagreement import acknowledged_early
from ..timeline import Series
from .profile import ProfileLine, lines_of
from .slots import Slot, smoothed
from .stacks.stays import Stay, StayTable, seconds_so_far

NO_HANDLER = "no handler"  # a reason to starve besides each Wait: the client has messages, and no handler runs
SELDOM = 0.5  # of a slot's busy time. Samples miss some short work, so a smaller difference is not counted


def with_stacks(curves: Curves, slots: Sequence[Slot]) -> list[Slot]:
    by_copy = defaultdict(list)
    for slot in slots:
        by_copy[slot.consumer].append(slot)
    if not curves.activity.entries or curves.evidence.workers or curves.evidence.auto_ack:
        return list(slots)
    if acknowledged_early(curves).any():  # what waits is then not with the client
        return list(slots)
    handling = {id(stay) for stay, _ in curves.activity.handling.parts(whole_run(curves.history))}
    stays = defaultdict(list)
    for stay in curves.activity.stays:
        stays[stay.entry.consumer if len(by_copy) > 1 else 0].append(stay)
    return [slot for number, own in by_copy.items() for slot in _corrected(curves, own, stays[number], handling)]


def outside_handlers(curves: Curves, window: Window) -> list[ProfileLine]:
    """Returns the user's lines that are in no handler, as shares of their time: first those that ask for messages."""
    handling = set(map(id, curves.activity.handling.stays))
    stays = [stay for stay in curves.activity.stays if stay.stack.own]
    receivers = {stay.group for stay in stays if stay.stack.receives or stay.stack.called_back}
    chosen = [stay for stay in stays if stay.group in receivers] or [
        stay for stay in stays if stay.stack.naps or stay.stack.line.function != "<module>"
    ]
    return lines_of(StayTable([stay for stay in chosen if id(stay) not in handling]).totals(window), window)


def _corrected(curves: Curves, slots: list[Slot], stays: Sequence[Stay], ids: set[int]) -> Iterable[Slot]:
    """Corrects one copy's slots. `ids` are of the stays in handlers. The client's own use of the CPU is work too."""
    handling = [stay for stay in stays if id(stay) in ids]
    if not any(stay.stack.own and (stay.stack.receives or stay.stack.naps) for stay in stays) and not handling:
        return slots  # the work may be in another program that it has started
    lengths = np.diff(curves.times)
    computing = [s._replace(time=s.time._replace(seconds=s.time.cpu)) for s in stays if s.time.cpu and id(s) not in ids]
    working, sampled = _seconds(curves, [*handling, *computing]), _seconds(curves, stays) > 0
    known = sum((np.nan_to_num(slot.busy) * slot.count * lengths for slot in slots), lengths * 0)
    ratio = smoothed(curves, working) / np.maximum(smoothed(curves, known * sampled), 1e-9)
    unseen = sum((np.isnan(slot.busy) * slot.count * lengths for slot in slots), lengths * 0)
    rest = np.where(sampled, np.maximum(0, working - known) / np.maximum(unseen, 1e-9), np.nan)
    found = []
    for slot in slots:
        troubled = (np.asarray(slot.left_behind) > 0) | (smoothed(curves, slot.repeated) > 0)
        busy = np.where(sampled & (ratio < SELDOM) & ~troubled, slot.busy * ratio, slot.busy)
        busy = np.where(np.isnan(slot.busy), rest, busy)
        without = np.where(np.isnan(slot.busy), slot.attached * ~np.asarray(slot.reserved), slot.busy) - busy
        found.append(replace(slot, busy=busy, waits={**slot.waits, NO_HANDLER: np.nan_to_num(without).clip(0)}))
    return found


def _seconds(curves: Curves, stays: Sequence[Stay]) -> Series:
    return np.diff(seconds_so_far(stays, curves.times))
