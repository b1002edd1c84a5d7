"""The time that the host took from the consumers, and the messages that they would have finished in it.

Time is lost while a consumer waits for a core that others have, or while the relay or a proxy in its way stands still.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ....recording.entries import DependencyCalls, ProxyUsage, Relayed
from ...caching import cached
from ...windows import Window
from ..curves import Curves
from ..timeline import Series
from .cpu import TINY, rises, share_of_the_cores, waits_by_copy

LEAST_SHARE = 0.1  # of an interval. Less is lost on any host, to the broker and the harness
MOST_SHARE = 0.98  # what is finished in less time than the rest gives no pace
NEARBY = 1.5  # a pace is taken over this many seconds of work to each side, or commit intervals if those are longer

CONSUMERS, RELAY = "the consumers", "the relay"


@dataclass(frozen=True)
class LostTime:
    """The first three have a value for each interval between two samples, and `saved` one for each sample."""

    times: Series
    by_part: dict[str, Series]  # the seconds that the consumers, the relay and each proxy lost
    seconds: Series  # those together
    messages: Series  # that the consumers would have finished in that time, at their pace in the rest of it
    saved: Series  # by how much the backlog would have been lower

    def during(self, series: Series, window: Window) -> float:
        """The sum over a window of a series that has a value for each interval."""
        start, end = np.interp([window.start, window.end], self.times, _running(series))
        return float(end - start)

    def largest_part(self, window: Window) -> str:
        return max(self.by_part, key=lambda name: self.during(self.by_part[name], window))


@cached
def lost_time(curves: Curves) -> LostTime | None:
    """Returns None if no time worth counting is known to have been lost."""
    return _measured(curves) if len(curves.times) > 1 else None


def proxy_reports(curves: Curves) -> dict[str, list[ProxyUsage]]:
    """Each proxy's reports of itself, by what a message calls it."""
    found = defaultdict(list)
    for report in curves.history.all(ProxyUsage):
        found[f"the proxy for {report.name}"].append(report)
    return found


def _measured(curves: Curves) -> LostTime | None:
    times, steps = curves.times, np.diff(curves.times)
    not_their_own = 1 - share_of_the_cores(curves)  # consumers that fill the cores starve the relay themselves
    by_part = {name: seconds * not_their_own for name, seconds in _stood_still(curves).items()}
    by_part[CONSUMERS] = _waited_for_cores(curves)
    seconds = np.minimum(sum(by_part.values()), MOST_SHARE * steps)
    seconds[seconds < LEAST_SHARE * steps] = 0
    if not seconds.any() or np.isnan(curves.backlog).all() or np.isnan(curves.finished).all():
        return None
    backlog, finished = (
        np.interp(times, *curves.known(s, Window(0, np.inf))) for s in (curves.backlog, curves.finished)
    )
    for program in curves.programs:  # more time would not have finished the messages that it has passed over
        if any(traffic.passed_over for traffic in program.traffic):
            backlog = np.maximum(0, backlog - [program.at(moment).passed_over for moment in times])
    had_work = (backlog[:-1] >= 1) | (backlog[1:] >= 1) | (np.diff(finished) > 0)
    seconds *= had_work
    worked = _running((steps - seconds) * had_work)
    middles, reach = (worked[:-1] + worked[1:]) / 2, NEARBY * max(1.0, curves.commit_interval)
    before, after = (np.clip(middles + shift, 0, worked[-1]) for shift in (-reach, reach))
    done = np.interp(after, worked, finished) - np.interp(before, worked, finished)
    messages = seconds * np.maximum(done, 0) / np.maximum(after - before, TINY)
    # Time is of use only while there is a backlog, so what was saved is forgotten whenever that is gone.
    extra = _running(messages)
    saved = extra + np.minimum(0, np.minimum.accumulate(backlog - extra))
    return LostTime(times, by_part, seconds, messages, saved)


def _waited_for_cores(curves: Curves) -> Series:
    """The mean delay of the copies, in which each counts as much as it wanted to run."""
    waits, none = waits_by_copy(curves).values(), np.zeros(len(curves.times) - 1)
    return sum((w.delay * w.demand for w in waits), none) / np.maximum(sum((w.demand for w in waits), none), TINY)


def _stood_still(curves: Curves) -> dict[str, Series]:
    """The relay's short waits for a core count only for consumers that need a round trip for each message."""
    times, relayed = curves.times, [Relayed(at=0, cpu=0), *curves.history.all(Relayed)]  # its first report may be late
    buffered = any(p.last.fetched or (p.last.subscriptions and p.last.prefetch != 1) for p in curves.programs)
    waited = 0 if buffered else rises(relayed, "waited", times)
    found = {RELAY: np.maximum(rises(relayed, "stood_still", times), waited)}
    called = {calls.name for calls in curves.history.all(DependencyCalls)}
    for name, reports in proxy_reports(curves).items():
        if reports[0].name in called:
            found[name] = np.maximum(rises(reports, "stood_still", times), rises(reports, "waited", times))
    return found


def _running(series: Series) -> Series:
    return np.concatenate([[0.0], np.cumsum(series)])
