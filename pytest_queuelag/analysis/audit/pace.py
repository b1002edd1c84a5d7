"""The pace at which consumers worked off a backlog that came all at once."""

from typing import NamedTuple

import numpy as np

from ..measures.curves import Curves
from ..windows import Window

MOST = 0.9  # of what they finished. The last few messages say more about one consumer's share than about the pace


class Pace(NamedTuple):
    rate: float
    seconds: float  # over which it was measured


def pace_on_a_backlog(curves: Curves) -> Pace | None:
    """Returns None if the consumers finished nothing."""
    since = curves.setup.phases[-1].start
    times, finished = curves.known(curves.finished, Window(since, np.inf))
    if not len(times) or finished.max() < 1:
        return None
    count = MOST * finished.max()
    seconds = float(np.interp(count, [0, *np.maximum.accumulate(finished)], [since, *times])) - since
    seconds = max(seconds, curves.setup.sample_interval / 2)
    return Pace(float(count / seconds), seconds)
