"""The time that the consumers lost while messages waited, by its reason. The largest loss is the cause of the lag."""

from dataclasses import dataclass

import numpy as np

from ..caching import cached
from ..measures.curves import Curves
from ..measures.messages.flow import episodes
from ..measures.messages.rates import offered
from ..measures.time.account import RESERVED, State, time_account
from ..measures.timeline import Marks, Series
from ..windows import Window, under_load
from .faults import DELAYS, LINGER, windows_of


@dataclass(frozen=True)
class Loss:
    reason: str  # a State, or for starved slots a Wait or RESERVED
    seconds: float  # of slots. For working slots, those that the load needed beyond all that there were
    share: float  # of the slots' time while messages waited
    window: Window  # the stretch of waiting in which most of it was lost


@cached
def losses(curves: Curves) -> list[Loss]:
    """Returns a loss for each reason, largest first. What the test's own faults cost is left out."""
    account = time_account(curves)
    seconds, counted = account.seconds, account.waiting & _undisturbed(curves)
    lost: dict[str, Series] = {s: seconds[s] for s in (State.DETACHED, State.REWORKING, State.STUCK, State.NO_CPU)}
    # A witness may wait for results while the broker has nothing left to deliver.
    in_the_queue = np.nan_to_num(curves.depth[1:]) > 0
    lost |= {reason: series * in_the_queue for reason, series in account.starved_for.items()}
    for state in (State.STUCK, State.REWORKING):  # the others have nothing because such a slot keeps the messages
        kept = lost.get(RESERVED, 0.0) * (seconds[state] > 0)
        lost[state], lost[RESERVED] = lost[state] + kept, lost.get(RESERVED, 0.0) - kept
    total = np.sum(list(seconds.values()), axis=0)
    whole = max(float(total[counted].sum()), 1e-9)
    found = [
        Loss(
            reason, float(series[counted].sum()), float(series[counted].sum()) / whole, _worst(curves, series, counted)
        )
        for reason, series in lost.items()
    ]
    working, loaded = seconds[State.WORKING], counted & account.steps(under_load(curves.history))
    arrived, finished = np.diff(offered(curves, curves.times))[loaded].sum(), account.finished[loaded].sum()
    beyond = float(working[loaded].sum() * arrived / finished - total[loaded].sum()) if finished else 0.0
    share, window = float(working[counted].sum()) / whole, _worst(curves, working, counted)
    return sorted([*found, Loss(State.WORKING, max(0.0, beyond), share, window)], key=lambda loss: -loss.seconds)


def loss_for(curves: Curves, reason: str) -> Loss:
    return next((loss for loss in losses(curves) if loss.reason == reason), Loss(reason, 0, 0, Window(0, 0)))


def _undisturbed(curves: Curves) -> Marks:
    account, delays = time_account(curves), {(w.start, w.end) for w in windows_of(curves, DELAYS)}
    steps = np.ones(len(account.waiting), dtype=np.bool_)
    for episode in episodes(curves):
        if (episode.start, episode.end) not in delays:
            steps &= ~account.steps(Window(episode.start, episode.end + LINGER))
    return steps


def _worst(curves: Curves, seconds: Series, counted: Marks) -> Window:
    """The stretch of counted steps that has most of these seconds."""
    edges = np.flatnonzero(np.diff(counted, prepend=False, append=False)).reshape(-1, 2)
    if not len(edges):
        return Window(0, 0)
    start, end = curves.times[edges[np.argmax(np.diff(np.append(0, np.cumsum(seconds))[edges]))]]
    return Window(float(start), float(end))
