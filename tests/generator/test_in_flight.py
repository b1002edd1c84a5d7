"""The outbox's record of the ids in flight, against a set."""

from random import Random

import pytest

from pytest_queuelag.generator.outbox import InFlight


@pytest.mark.parametrize("seed", range(3))
def test_it_holds_what_a_set_would_however_many_ids_have_passed_through(seed):
    random, in_flight, expected = Random(seed), InFlight(), set()
    for first in range(0, 120_000, 2000):
        in_flight.add(range(first, first + 2000))
        expected.update(range(first, first + 2000))
        answered = random.sample(sorted(expected), random.randint(0, len(expected)))
        in_flight.remove(answered)
        expected.difference_update(answered)

        assert (len(in_flight), in_flight.ids()) == (len(expected), sorted(expected))
