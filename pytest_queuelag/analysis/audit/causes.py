"""Chooses the cause of a scenario's failure. An audit knows what it did, which a single run's findings do not."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ...recording.causes import FaultKind, Remedy
from ...recording.recording import Recording
from .. import wording as say
from ..diagnosis.drops import seen_on_the_wire
from ..diagnosis.faults import windows_of
from ..diagnosis.finding import Finding
from ..diagnosis.remedies import remedy_for
from ..measures.curves import Curves
from ..verdict import Verdict
from .result import ScenarioResult

# A scenario builds a backlog or holds the publishers on purpose. These findings only describe that.
ON_PURPOSE = ("transient_burst", "broker_blocked", "producer_slowdown", "resource_runway", "producer_slow")
ABOUT_MESSAGES = ("nothing_lost", "no_duplicates", "memory_bounded")
EXPLAIN_MESSAGES = (
    *("consumers_gone", "deploy_failed", "started_at_the_end", "lost_at_shutdown", "repeated_after_rebalance"),
    *("not_idempotent", "messages_repeated", "unbounded_memory", "redelivery_storm", "jobs_stalled", "poison_loop"),
    *("jobs_failing", "messages_dropped", "acks_before_work", "killed_at_shutdown"),
)
WORTH_A_NOTE = ("killed_at_shutdown", "group_not_left")  # also where they fail no check


def cause_of(recording: Recording, verdicts: Sequence[Verdict]) -> Finding | None:
    """Returns the one finding to show for a run that did not pass."""
    found = [finding for finding in recording.causes_of(verdicts) if finding.code not in ON_PURPOSE]
    failed = {verdict.check for verdict in verdicts if verdict.status == "fail"}
    if not failed.intersection(ABOUT_MESSAGES):
        found.sort(key=lambda finding: "consumers_stay_attached" in failed and finding.code == "under_capacity")
        return next((_in_its_scenario(finding, recording, failed) for finding in found), None)
    found = [finding for finding in found if finding.code in EXPLAIN_MESSAGES] or found
    if "memory_bounded" in failed:
        found.sort(key=lambda finding: finding.code not in ("consumers_gone", "unbounded_memory"))
    if "nothing_lost" in failed and not any(each.code in ("consumers_gone", "deploy_failed") for each in found):
        found[:0] = filter(None, (_lost_with_a_consumer(part.curves) for part in recording.queues.values()))
    return next((_in_its_scenario(finding, recording, failed) for finding in found), None)


def in_view_of(earlier: Iterable[ScenarioResult], finding: Finding | None) -> Finding | None:
    """Does not blame a kill or a deploy for a loss, if an earlier scenario has lost messages without any fault."""
    if not finding or finding.code not in ("acks_before_work", "lost_at_shutdown"):
        return finding
    for result in earlier:
        if result.finding and result.finding.code == "messages_dropped" and not result.recordings[-1].faults:
            cause = f"Messages were lost in {result.name} too, without any fault. This loss may have the same cause."
            remedy = f"Mend the loss in {result.name} first, and then run the audit again."
            return Finding("messages_dropped", cause, remedy, queue=finding.queue)
    return finding


def note_on(recording: Recording) -> Finding | None:
    """Returns what a run that passed still shows to be wrong."""
    return next((finding for finding in recording.findings if finding.code in WORTH_A_NOTE), None)


def _in_its_scenario(finding: Finding, recording: Recording, failed: Collection[str]) -> Finding:
    """Gives a finding the remedy that follows from what the scenario did, where the general one would mislead."""
    curves = next(iter(recording.queues.values())).curves
    if finding.code == "consumers_gone" and curves.setup.duplicates_every:
        return replace(finding, remedy="Messages can come twice. Take one that is done already for a success.")
    if finding.code in ("consumers_hung", "partition_stuck") and "gets_past" in failed:
        remedy = (
            "This began with a malformed message. Catch every error of decoding it, and set the message aside. A retry "
            "cannot succeed, and an error that is not caught can end the consuming thread or task without a word."
        )
        return replace(finding, remedy=remedy)
    if finding.code == "under_capacity" and windows_of(curves, [FaultKind.NETWORK_DELAY]):
        remedy = (
            "If they keep up without the delay, each message waits for an answer from the broker, such as to a "
            "declaration or a publish. Make that call once, or do not wait for it."
        )
        return replace(finding, remedy=remedy)
    return finding


def _lost_with_a_consumer(curves: Curves) -> Finding | None:
    """Messages are gone that the broker did not drop, in a run whose one fault ended consumers."""
    lost = curves.balance.lost
    if not lost or curves.balance.by_the_broker or curves.setup.loses_taken or seen_on_the_wire(curves, lost):
        return None
    remedy, numbers = remedy_for(curves.setup, Remedy.ACK_AFTER_WORK), {"messages": lost}
    how_many = say.counted(lost, "message")
    if windows_of(curves, [FaultKind.CONSUMERS_KILLED]):
        verb = "committed" if curves.setup.commits_offsets else "acknowledged"
        cause = f"The killed consumers had {verb} {how_many} whose work they had not done."
        return Finding("acks_before_work", cause, remedy, numbers, curves.setup.queue)
    if windows_of(curves, [FaultKind.DEPLOY]):
        remedy = f"On SIGTERM, stop taking messages, and finish and flush those in hand before exiting. {remedy}"
        cause = f"The replaced consumers took {how_many} along."
        return Finding("lost_at_shutdown", cause, remedy, {"lost": lost}, curves.setup.queue)
    return None
