"""What a check can need of a recording, and the flaws that each need rules out."""

from collections.abc import Callable
from dataclasses import replace
from enum import Flag, auto

from ..measures.curves import Curves
from ..windows import Window
from . import consumption, load, other_queues, outcomes, own_producer, readings, spans
from .flaw import Flaw


class Requirement(Flag):
    NOTHING = 0
    LOAD = auto()  # the load was what the test asked for
    EVERY_READING = auto()  # the backlog was read throughout
    BACKLOG = auto()  # the same, apart from faults that the test asked for
    PROGRESS = auto()  # what shows the consumers' progress has no hole
    HEALTH = auto()  # alarms and flow control were read throughout
    ENQUEUED = auto()  # the user's own producer enqueued all of the load, but for what the test expects to fail
    ARRIVALS = auto()  # the load reached the queue
    DELIVERABLE = auto()  # and was not still held by a delay
    CONSUMPTION = auto()  # consumers took the messages that left the queue
    NO_HIDDEN_WORK = auto()  # and did not leave them waiting in their own memory
    DROP_TIMES = auto()  # and it is known when they did, and when the rest were dropped
    ARRIVAL_COUNT = auto()  # something other than the user's producer counts the messages
    COUNTERS = auto()  # more than the queue's depth shows what consumers took
    OUTCOMES = auto()  # failures would have been seen
    RESULTS = auto()  # by more than the handler's own spans
    ACCOUNTS = auto()  # every confirmed message is accounted for
    IDS = auto()  # it is known which messages were processed
    DELIVERIES = auto()  # each delivery was seen, and so their order
    DEAD_LETTERS = auto()  # the dead letters were read
    WORKERS_PACE = auto()  # simulated workers were as fast as the test asked for


WHOLE_LOAD = Requirement.ENQUEUED | Requirement.ARRIVALS
LAG = (
    Requirement.LOAD
    | Requirement.BACKLOG
    | Requirement.PROGRESS
    | WHOLE_LOAD
    | Requirement.DELIVERABLE
    | Requirement.CONSUMPTION
    | Requirement.NO_HIDDEN_WORK
)
EVERYTHING_ON_LAG = LAG | Requirement.EVERY_READING  # for a check of which nothing more is known

FLAWS: dict[Requirement, tuple[Callable[[Curves, Window], Flaw | None], ...]] = {
    Requirement.LOAD: (load.broken_load,),
    Requirement.EVERY_READING: (readings.missing_samples,),
    Requirement.BACKLOG: (readings.missing_samples_apart_from_faults,),
    Requirement.PROGRESS: (readings.missing_progress,),
    Requirement.HEALTH: (readings.missing_health,),
    Requirement.ENQUEUED: (own_producer.failed_to_enqueue,),
    Requirement.ARRIVALS: (
        load.nothing_confirmed,
        load.vanished_load,
        load.unrouted_load,
        load.mostly_refused,
        load.nothing_arrived,
        load.accepted_and_not_written,
    ),
    Requirement.DELIVERABLE: (load.still_delayed,),
    Requirement.CONSUMPTION: (
        load.nothing_arrived,
        load.accepted_and_not_written,
        consumption.uncounted_drops,
        consumption.unexplained_messages,
        consumption.retried_and_passed,
        consumption.sought_past,
        consumption.hidden_by_compaction,
        consumption.witness_raised,
        consumption.acknowledged_on_sending,
        spans.work_outlasted_the_queue,
        consumption.job_reports_broke_off,
        consumption.witness_unused,
        consumption.start_unknown,
        consumption.at_its_limit,
        consumption.may_have_been_purged,
        other_queues.backlog_elsewhere,
    ),
    Requirement.NO_HIDDEN_WORK: (consumption.acknowledged_before_the_work,),
    Requirement.DROP_TIMES: (consumption.untimed_drops,),
    Requirement.ARRIVAL_COUNT: (load.arrivals_uncounted,),
    Requirement.COUNTERS: (consumption.only_depth,),
    Requirement.OUTCOMES: (outcomes.failures_unseen,),
    Requirement.RESULTS: (outcomes.only_spans,),
    Requirement.ACCOUNTS: (
        outcomes.unaccounted,
        load.mostly_refused,
        load.unrouted_load,
        other_queues.backlog_elsewhere,
    ),
    Requirement.IDS: (outcomes.ids_unseen,),
    Requirement.DELIVERIES: (outcomes.deliveries_unseen,),
    Requirement.DEAD_LETTERS: (outcomes.dead_letters_unread,),
    Requirement.WORKERS_PACE: (load.starved_workers,),
}


def first_flaw(curves: Curves, window: Window, needs: Requirement) -> Flaw | None:
    """The first thing that is needed and that the recording lacks in this window."""
    for rule in (rule for need in Requirement if need in needs for rule in FLAWS[need]):
        if flaw := rule(curves, window):
            return replace(flaw, code=rule.__name__)
    return None
