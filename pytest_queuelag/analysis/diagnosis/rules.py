"""Findings: what is wrong with a run, with its numbers and its remedy.

The account of time picks the cause. Its largest loss comes first, and a recorded fact that explains that loss names it.
"""

from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

from ...recording.causes import Wait
from ..evidence.load import broken_load
from ..measures.curves import Curves
from ..measures.messages.links import sources_of
from ..measures.time.account import RESERVED, State
from ..measures.time.handlers import NO_HANDLER
from ..windows import whole_run
from . import (
    broker,
    connections,
    consumer,
    early_acks,
    groups,
    host,
    jobs,
    links,
    load,
    outliers,
    own_producer,
    partitions,
    positions,
    prefetch,
    republishing,
    rewinds,
    round_trips,
    shutdowns,
    slowing,
    states,
    uneven,
)
from .finding import Finding
from .losses import losses
from .work import with_its_place

Rule = Callable[[Curves], Finding | None]

# These keep messages from the consumers, or their progress from the broker, whatever the slots do.
BEFORE_THE_ACCOUNT: tuple[Rule, ...] = (
    shutdowns.deploy_failed,
    host.consumer_died,
    connections.consumers_gone,
    host.host_busy,
    partitions.open_transaction,
    groups.rebalance_loop,
    positions.started_at_the_end,
    partitions.no_commits,
    groups.retries_in_another_group,
)
_DROPPED: tuple[Rule, ...] = (
    connections.closed_by_a_poison_message,
    round_trips.connection_per_message,
    connections.connection_drops,
    republishing.republish_loop,
    rewinds.poison_loop,
)
# What can explain each loss, the more exact first.
REASONS: dict[str, tuple[Rule, ...]] = {
    State.DETACHED: (*_DROPPED, groups.consumers_gone, groups.consumers_hung, consumer.no_consumers),
    State.REWORKING: (
        *_DROPPED,
        rewinds.retries_hold_up,
        consumer.poison_loop,
        jobs.redelivery_storm,
        jobs.jobs_stalled,
        jobs.jobs_failing,
    ),
    State.STUCK: (
        connections.consumer_blocked,
        *_DROPPED,
        groups.consumers_hung,
        jobs.redelivery_storm,
        prefetch.planned_jobs_fill_prefetch,
        jobs.jobs_failing,
        partitions.partition_unassigned,
        partitions.partition_stuck,
        prefetch.ack_leak,
        consumer.consumers_hung,
    ),
    Wait.DELIVERY: (connections.consumer_blocked, prefetch.prefetch_too_low),
    NO_HANDLER: (*_DROPPED, partitions.partition_unassigned, partitions.partition_stuck, prefetch.ack_leak),
    Wait.COMMIT: (round_trips.commit_per_message,),
    Wait.FETCH: (round_trips.fetch_waits,),
    Wait.CONNECTION: _DROPPED,
    RESERVED: (
        partitions.partition_unassigned,
        prefetch.prefetch_hoarding,
        partitions.hot_partition,
        outliers.few_long_waits,
        uneven.uneven_load,
    ),
    State.WORKING: (
        jobs.work_that_fails,
        outliers.held_up_by_failures,
        partitions.hot_partition,
        consumer.downstream_limit,
        slowing.consumer_slowing,
        outliers.few_long_waits,
        uneven.uneven_load,
        load.under_capacity,
    ),
}
# These may apply together, and beside a cause.
OTHERS: tuple[Rule, ...] = (
    own_producer.enqueue_failed,
    positions.started_at_the_end,
    positions.repeated_after_rebalance,
    jobs.jobs_stalled,
    jobs.jobs_given_up,
    shutdowns.lost_at_shutdown,
    shutdowns.killed_at_shutdown,
    shutdowns.group_not_left,
    early_acks.acks_before_work,
    outliers.slow_outliers,
    load.transient_burst,
    load.priority_starvation,
    load.producer_slowdown,
    broker.broker_blocked,
    own_producer.producer_slow,
    broker.messages_dropped,
    broker.resource_runway,
)
_MAKE_MESSAGES_SLOW = ("host_busy", "consumers_gone", "no_consumers", "consumers_starved")  # with no slow handler
_SAY_MORE_THAN_CAPACITY = ("acks_before_work", "slow_outliers")
_OF_LOSS = ("started_at_the_end", "lost_at_shutdown", "messages_dropped")
_causes: WeakKeyDictionary[Curves, list[Finding]] = WeakKeyDictionary()  # each failed check asks


def cause_of(curves: Curves) -> Finding | None:
    """The cause of the lag, unless that is only a lack of capacity."""
    return next((cause for cause in _causes_of(curves)[:1] if cause.code != load.under_capacity.__name__), None)


def cause_of_loss(curves: Curves) -> Finding | None:
    """The finding that says how messages left unprocessed, in this stage or an earlier one that its witness covers."""
    found = (finding for stage in curves.covered if stage.balance.dropped for finding in diagnose(stage))
    return next((finding for finding in found if finding.code in _OF_LOSS), None)


def diagnose(curves: Curves) -> list[Finding]:
    if not curves.samples:
        return []
    if ending := host.service_exited(curves):
        return [ending]
    if broken_load(curves, whole_run(curves.history)):  # also when the last consumer has exited
        ending = _first(curves, (shutdowns.deploy_failed, host.consumer_died))
        return [ending] if ending else []
    rules = list(OTHERS)
    explained = shutdowns.lost_at_shutdown(curves) or positions.skipped_all_that_is_lost(curves)
    if explained and not curves.balance.by_the_broker:  # it names the cause of those drops
        rules.remove(broker.messages_dropped)
    if (cause := cause_of(curves)) and cause.code in _MAKE_MESSAGES_SLOW:
        rules.remove(outliers.slow_outliers)
    if curves.setup.link:  # advice about consumers does not apply
        dropped = () if links.link_loses_messages(curves) else (broker.messages_dropped,)
        rules = [*links.OTHERS, load.producer_slowdown, broker.broker_blocked, *dropped, broker.resource_runway]
    if sources_of(curves):  # the link sets the pace here, and not the producer
        rules = [rule for rule in rules if rule is not load.producer_slowdown]
    found = [*_causes_of(curves), *filter(None, (rule(curves) for rule in rules))]
    if any(finding.code in _SAY_MORE_THAN_CAPACITY for finding in found):
        found.sort(key=lambda finding: finding.code == load.under_capacity.__name__)
    if any(finding.code == shutdowns.group_not_left.__name__ for finding in found):  # the rest only slows the recovery
        found.sort(key=lambda finding: finding.code == round_trips.commit_per_message.__name__)
    return [with_its_place(curves, finding) for finding in _each_code_once(found)]


def _each_code_once(findings: list[Finding]) -> list[Finding]:
    return [each for n, each in enumerate(findings) if each.code not in (earlier.code for earlier in findings[:n])]


def _causes_of(curves: Curves) -> list[Finding]:
    """The cause of the lag. If that is the work itself, a fault that costs less time follows it."""
    if curves not in _causes:
        found: list[Finding] = []
        for reason, finding in _candidates(curves) if curves.samples else ():
            found.append(finding)
            if reason != State.WORKING:
                break
        _causes[curves] = _each_code_once(found)
    return _causes[curves]


def _candidates(curves: Curves) -> Iterator[tuple[str, Finding]]:
    if found := _first(curves, links.CAUSES if curves.setup.link else BEFORE_THE_ACCOUNT):
        yield "", found
    if curves.setup.link:
        return
    measured = [loss for loss in losses(curves) if loss.seconds]
    for rank, loss in enumerate(measured):
        if found := _first(curves, REASONS.get(loss.reason, ())) or (None if rank else states.lost_time(curves, loss)):
            yield loss.reason, found
    for reason in [reason for reason in REASONS if reason not in (loss.reason for loss in measured)]:
        if found := _first(curves, REASONS[reason]):  # where the slots cannot be seen, or no message had to wait
            yield reason, found


def _first(curves: Curves, rules: tuple[Rule, ...]) -> Finding | None:
    return next(filter(None, (rule(curves) for rule in rules)), None)
