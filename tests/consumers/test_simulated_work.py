from random import Random

import numpy as np
import pytest

from pytest_queuelag import exponential, lognormal, uniform
from pytest_queuelag.consumers.distributions import distribution_of
from pytest_queuelag.consumers.simulated import SimulatedWork, Simulation


class Clock:
    def __init__(self, oversleep):
        self.now, self._oversleep = 0.0, oversleep

    def work(self, duration):
        return SimulatedWork(Simulation(distribution_of("work", duration)), "seed", lambda: self.now, self._sleep)

    def _sleep(self, seconds):
        self.now += seconds + self._oversleep


@pytest.mark.parametrize("oversleep", [0, 0.001, 0.015])
def test_capacity_is_one_over_work_whatever_the_overhead(oversleep):
    clock = Clock(oversleep)
    work = clock.work("10ms")
    for _ in range(1000):
        work([None], lambda: True)
        clock.now += 0.002  # acknowledging and fetching
    assert (clock.now, work.slip) == (pytest.approx(10, rel=0.003), 0)


def test_waiting_for_messages_earns_no_credit():
    clock = Clock(0)
    work = clock.work("10ms")
    work([None], lambda: True)
    work.on_idle()
    clock.now = 5
    work([None], lambda: True)
    assert clock.now == pytest.approx(5.01)


def test_a_pace_that_the_machine_cannot_keep_shows_as_slip():
    clock = Clock(0)
    work = clock.work("1ms")
    for _ in range(5001):
        work([None], lambda: True)
        clock.now += 0.002
    assert work.slip == pytest.approx(5 - 1, abs=0.01)


@pytest.mark.parametrize(
    ("work", "mean", "p99"),
    [(exponential("10ms"), 0.01, 0.046), (uniform(0, "20ms"), 0.01, 0.0198), (lognormal("10ms", "50ms"), 0.0127, 0.05)],
)
def test_distributions(work, mean, p99):
    random = Random(1)
    draws = [work.draw(random) for _ in range(50_000)]
    assert (work.mean, np.mean(draws), np.percentile(draws, 99)) == pytest.approx((mean, mean, p99), rel=0.03)
