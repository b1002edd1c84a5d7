"""Fails a check on lag for messages that ended badly: a short queue is no success if they were thrown out of it."""

from ...recording.causes import Fact
from .. import wording as say
from ..measures.curves import Curves
from ..measures.messages.account.dead_letters import BY_CONSUMERS
from ..measures.messages.account.ids import first_ids
from ..verdict import Verdict, failed, failed_at
from ..windows import Window

MAY_FAIL = "If some messages are meant to fail, say which with may_fail=: a function of n, a message type or a share."


def unexpected_failures(curves: Curves, window: Window) -> Verdict | None:
    """Returns a failure if consumers dead-lettered or gave up messages that the test does not expect to fail."""
    if vanished := curves.balance.facts[Fact.VANISHED] if curves.evidence.witness else None:
        figures = f"its last answer lacks {len(vanished):,} that it had shown before"
        advice = "A witness must return every result so far. Look for a restart or a rollback that removes results."
        verdict = failed(curves, "results vanished from the witness", figures, first_ids(curves, vanished), advice)
        return verdict.showing("Results that vanished", f"{len(vanished):,}", "none allowed")
    unexpected, dead = curves.balance.unexpected, curves.balance.dead_letters
    if not unexpected or not _dropped_in(curves, window):
        return None
    dead_lettered = len(unexpected.ids & dead.ids) + min(unexpected.unidentified, dead.failed_unidentified)
    how = "dead-lettered" if dead_lettered == len(unexpected) else "dead-lettered or given up"
    what = f"consumers {how if dead_lettered else 'gave up'} {say.counted(len(unexpected), 'message')}"
    figures = (
        f"{say.percent(len(unexpected) / max(1, curves.arrived or curves.ledger.confirmed))} of those that arrived"
    )
    if expected := curves.balance.set_aside:
        figures += f", besides {expected:,} that were expected to fail"
    stage = " or ".join(dead.stages) or curves.setup.queue
    skipped = curves.balance.passed.skipped
    seek = f"A seek passed over at least {say.counted(skipped, 'record')}, and the group committed." if skipped else ""
    verdict = failed_at(curves.setup.broker, stage, what, figures, first_ids(curves, unexpected.ids), seek, MAY_FAIL)
    return verdict.showing("Unexpected failures", f"{len(unexpected):,}", "none allowed")


def dead_lettered_by_the_broker(curves: Curves, window: Window) -> Verdict | None:
    """Returns a failure if messages expired or overflowed into a dead-letter queue, which no test can expect."""
    dead = curves.balance.dead_letters
    reasons = {reason: count for reason, count in (+dead.reasons).items() if reason not in BY_CONSUMERS}
    if not reasons or not _dropped_in(curves, window):
        return None
    what = f"the broker dead-lettered {say.counted(sum(reasons.values()), 'message')} that no consumer had finished"
    figures = ", ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
    advice = "They waited too long, or did not fit. Add capacity, or raise the TTL or the length limit."
    verdict = failed(curves, what, figures, first_ids(curves, dead.ids - dead.failed), advice)
    return verdict.showing("Dead-lettered by the broker", f"{sum(reasons.values()):,}", "none allowed")


def _dropped_in(curves: Curves, window: Window) -> bool:
    """Whether any of the drops fell into a window. One that begins with the run and has no name takes them all."""
    if not window.start and not window.name:
        return True
    before = curves.dropped[curves.times < window.start].max(initial=0)
    return bool(curves.dropped[curves.times <= window.end + curves.reporting_delay].max(initial=0) > before)
