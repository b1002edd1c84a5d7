"""How much of a backlog the consumers took into their own memory, and what that cost them."""

from dataclasses import dataclass

import numpy as np

from ...windows import whole_run
from ..curves import Curves
from ..timeline import Series


@dataclass(frozen=True)
class Buffered:
    times: Series
    messages: Series  # that consumers had received and not finished, at each of those times
    backlog: int  # all that the queue has had
    received: int  # by the end
    prefetch: int | None  # over all copies. 0 if one of them sets no limit, and None where the wire shows none
    memory: tuple[int, int] | None  # of the copy that grew most: its resident bytes when it had attached, and at most


def buffered(curves: Curves) -> Buffered | None:
    """Returns None where neither the broker nor the relay shows which messages the consumers have received."""
    received = _fetched(curves) if curves.setup.commits_offsets else curves.accepted - curves.sampled("ready")
    times, messages = curves.known(received - curves.finished - curves.dropped, whole_run(curves.history))
    if not len(times):
        return None
    limits = [program.last.prefetch for program in curves.programs if program.last.subscriptions]
    if curves.setup.commits_offsets or not any(program.last.delivered for program in curves.programs):
        limits = []
    memory = [
        (sizes[0], max(sizes))
        for program in curves.programs
        if (sizes := [usage.memory for usage in program.usage if usage.at > 0])
    ]
    return Buffered(
        times,
        np.maximum(messages, 0),
        backlog=round(np.nanmax(curves.accepted)),
        received=round(np.nanmax(received)),
        prefetch=(sum(limits) if all(limits) else 0) if limits else None,
        memory=max(memory, key=lambda pair: pair[1] - pair[0], default=None),
    )


def _fetched(curves: Curves) -> Series:
    """Returns the records up to the offsets that the programs have asked for, at each sample."""
    times, ends, positions = curves.partition_offsets
    if not len(times) or not any(program.last.fetched for program in curves.programs):
        return np.full(len(curves.times), np.nan)
    reached = positions.copy()
    for row, moment in zip(reached, times.tolist(), strict=True):
        for program in curves.programs:
            for partition, offset in program.at(moment).fetched.items():
                row[partition] = max(row[partition], offset)
    return curves.accepted - curves.at_each_sample(np.maximum(ends - reached, 0).sum(axis=1))
