"""Checks on the backlog: its trend and its size."""

import numpy as np

from ... import arguments
from ...recording.entries import Budget, Sent
from .. import wording as say
from ..diagnosis.causes import why, why_it_rose
from ..evidence import busy_host, old_counts
from ..evidence.needs import LAG
from ..evidence.other_queues import peak_elsewhere
from ..evidence.own_producer import holder
from ..measures.curves import Curves
from ..measures.messages.backlog import highest_unseen, trend_of
from ..measures.messages.overload import HiddenGrowth
from ..measures.messages.rates import arrival_rate, finish_rate
from ..measures.time.pace import growing_part
from ..measures.timeline import Series
from ..verdict import Check, Verdict, failed, host_was_busy, inconclusive, passed
from ..windows import Stretch, Window, under_load
from .windowed import OWN_PACE, windowed


def lag_bounded(*, during: Stretch | None = None) -> Check:
    """The backlog does not keep growing while the load runs. Its size does not matter."""
    question = "whether lag is bounded"

    def judge(curves: Curves, window: Window) -> Verdict:
        trend = trend_of(curves, window)
        if trend.growth is None:
            return inconclusive(trend.reason)
        times, unserved = curves.known(curves.unserved, window)
        after, counting = f"after {say.span(round(times[-1]))}", _counting(curves, window, curves.unserved)
        level = f"{say.counted(round(unserved[-1]), 'message')} {after}{counting}"
        name, budget = f"Backlog's trend{window.during}", "must not grow"
        if trend.kind == "growing":
            if excuse := busy_host.explains_growth(curves, window, trend.growth):
                return host_was_busy(excuse)
            what = f"lag keeps growing by {say.rate(trend.growth)}{window.during}"
            figure = name, f"+{say.rate(trend.growth)}", budget
            if isinstance(trend, HiddenGrowth):
                return failed(curves, what, trend.reason).showing(*figure)
            return failed(curves, what, level, why(curves, growing_part(curves, window))).showing(*figure)
        if flaw := old_counts.hide_a_rise(curves, window):
            return inconclusive(flaw)
        if trend.kind == "draining":
            verdict = passed(f"lag is bounded{window.during}: it falls by {say.rate(-trend.growth)}, to {level}")
            return verdict.showing(name, "falling", budget)
        if curves.evidence.arrivals_known and not arrival_rate(curves, window) and not finish_rate(curves, window):
            return inconclusive(f"nothing arrived and nothing was finished{window.during}")
        _, backlog = curves.known(curves.backlog, window)
        figures = f"peak {say.amount(backlog.max())}, {say.counted(backlog[-1], 'message')} {after}"
        more = f"; up to {say.amount(round(unserved.max()))}{counting}" if counting else ""
        return passed(f"lag is bounded{window.during}: {figures}{more}").showing(name, "bounded", budget)

    return windowed(
        "lag_bounded", question, during, judge, LAG, needs_to_fail=OWN_PACE, over=under_load, counts_failures=True
    )


def lag_below(messages: int, *, during: Stretch | None = None) -> Check:
    """The backlog, with what the broker holds back or has dropped, always stays below this many messages."""
    limit = arguments.whole("messages", messages, low=1)
    question = f"whether lag stays below {limit:,}"

    def judge(curves: Curves, window: Window) -> Verdict:
        dropped = curves.dropped - curves.dropped[curves.times < window.start].max(initial=0)
        times, waiting = curves.known(curves.waiting + dropped, window)
        peak = round(waiting.max(initial=0))
        counting = _counting(curves, window, curves.waiting + dropped, refused=False)
        figure = f"Peak backlog{window.during}", f"{peak:,}", f"must stay below {limit:,}"
        # An old count may date from before the window.
        earliest = window.start + curves.count_age if window.start else 0
        if (waiting[times >= earliest].round() >= limit).any():
            if excuse := busy_host.explains_peak(curves, window, curves.waiting + dropped, limit):
                return host_was_busy(excuse)
            at = times[np.argmax(waiting)]
            figures, cause = f"it peaks at {peak:,} at {say.span(at)}{counting}", why_it_rose(curves, window)
            if (gone := round(float(np.interp(at, curves.times, dropped)))) > peak / 10:
                cause = f"{gone:,} of those were confirmed and then dropped unprocessed, which counts as waiting."
            return failed(curves, f"lag is not below {limit:,}{window.during}", figures, cause).showing(*figure)
        if flaw := old_counts.hide_a_peak(curves, window, limit) or peak_elsewhere(
            curves, window, max(1, limit - peak)
        ):
            return inconclusive(flaw)
        if (most := highest_unseen(curves, curves.waiting + dropped, window)) >= limit:
            return inconclusive(f"up to {most:,.0f} may have waited while the broker was not read")
        refused = curves.gain(Sent, "rejected", window)
        note = f"; {holder(curves)} refused {say.counted(refused, 'message')}" if refused else ""
        message = f"lag peaks at {say.counted(peak, 'message')}{window.during}{counting}, below {limit:,}{note}"
        return passed(message).showing(*figure)

    budget = Budget(kind="backlog", limit=limit)
    return windowed(
        "lag_below", question, during, judge, LAG, needs_to_fail=OWN_PACE, budget=budget, counts_failures=True
    )


def _counting(curves: Curves, window: Window, lag: Series, *, refused: bool = True) -> str:
    """What a check counts as lag besides the backlog, in words. Empty if that does not raise the peak."""
    if curves.known(lag, window)[1].max(initial=0) < curves.known(curves.backlog, window)[1].max(initial=0) + 1:
        return ""
    parts = {
        "waiting for a confirm": curves.held_back,
        "set aside for a retry": curves.sampled("retries"),
        "dropped": curves.dropped,
    }
    if refused:
        parts |= {
            "refused": curves.refused,
            "compacted": curves.superseded,
            "unanswered": curves.vanished(curves.times),
        }
    found = [name for name, part in parts.items() if curves.known(part, window)[1].max(initial=0) >= 1]
    return f", counting those that were {' or '.join(found)}" if found else ""
