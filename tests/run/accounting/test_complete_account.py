"""A run does not wait for a witness or for the broker's statistics where the account of messages is complete."""

from types import SimpleNamespace

import numpy as np
import pytest

from pytest_queuelag import steady
from pytest_queuelag.consumers.work import Outcome
from pytest_queuelag.consumers.worker import Attempt
from pytest_queuelag.generator.job import Progress
from pytest_queuelag.load.schedule import Schedule
from pytest_queuelag.recording.entries import Tally, Traffic
from pytest_queuelag.recording.id_sets import IdSet
from pytest_queuelag.relay.job import RelayReport
from pytest_queuelag.relay.reading import Answer
from pytest_queuelag.run.accounting.acknowledgements import Acknowledgements
from pytest_queuelag.run.accounting.ledger import MessageLedger
from pytest_queuelag.run.sampling.journal import Journal

SCHEDULE = Schedule(steady(10, 1))


def confirming(count):
    return Progress(confirmed=range(count), confirmed_at=[1] * count)


def answers(ids, answer=Answer.ACKNOWLEDGED):
    return [(id, 1, 1, 0, answer, 0, 1) for id in ids]


def test_a_result_is_awaited_unless_its_message_has_failed_for_good():
    ledger = MessageLedger(SCHEDULE)
    ledger.published(confirming(10))
    ledger.witnessed_all(np.array([0]), 1)
    ledger.deliveries.add([*answers([1, 2], Answer.REJECTED), *answers([3], Answer.REQUEUED), *answers([2, 4])], 0)
    given_up = [Attempt(id, 1, 1, Outcome.GIVEN_UP) for id in (5, 6)]
    ledger.handled([*given_up, Attempt(6, 1, 1), Attempt(7, 1, 1, Outcome.FAILED)], 0)

    assert ledger.awaited(dead=IdSet.of([8])) == len([2, 3, 4, 6, 7, 9])


@pytest.mark.parametrize(
    ("ids", "counts", "left", "asked"),
    [
        ([0, 1, 2], {}, 3, False),
        ([0, 1], {}, 3, True),
        ([0, 1, 1], {}, 3, True),
        ([0, 1, 5], {}, 3, True),
        ([0, 1, 2], {"redelivered": 1}, 3, True),
        ([0, 1, 2], {"delivered": 4}, 3, True),
        ([0, 1, 2], {}, 4, True),
    ],
    ids=["each once", "no id", "one twice", "one unconfirmed", "a redelivery", "another came", "another left"],
)
def test_the_brokers_count_is_taken_unless_the_relay_saw_each_message_acknowledged_once(ids, counts, left, asked):
    journal, brokers = Journal(SCHEDULE, 0.2, str), Tally(finished=7, redelivered=2)
    journal.origin = 0.0
    journal.published(confirming(3))
    traffic = Traffic(consumer=1, **{"delivered": 3, "acknowledged": 3, **counts})
    journal.add_relay_report(RelayReport(1, 0, traffic=[traffic], answered=answers(ids)))
    queue = SimpleNamespace(tally=lambda unused=None: unused or brokers, counting_delay=0)

    tally = Acknowledgements(queue, journal.acknowledged_each_once).closing(left, confirmed=3)

    assert tally == (brokers if asked else Tally(finished=3))
