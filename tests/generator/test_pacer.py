"""The pacer against a pretend broker, on a pretend clock."""

from collections import deque

import numpy as np
import pytest

from pytest_queuelag import Message, idle, preload, retry, shed, steady, throttle
from pytest_queuelag.generator.job import LoadJob
from pytest_queuelag.generator.pacer import Pacer
from pytest_queuelag.load.messages import source_of
from pytest_queuelag.load.schedule import Schedule


class Bench:
    """Answers after 2 ms, except while blocked. Sending costs `cost` seconds a message."""

    connected, problem = True, ""

    def __init__(self, load, *, blocked=(0, 0), frozen=(0, 0), cost=1e-5, until=60, refuse=None, **job):
        self.now, self.sent, self.reports, self.most_in_flight = 0.0, [], [], 0
        self._unanswered, self._blocked, self._frozen, self._cost, self._until = deque(), blocked, frozen, cost, until
        self._refuse = refuse or (lambda now, id: False)
        self.pacer = Pacer(
            LoadJob(self, Schedule(load), job.pop("source", source_of(10)), "run", **job), self._hear, lambda: self.now
        )
        self.pacer.start(0.0)
        self.pacer.run()
        self.last = self.reports[-1].sent

    def publisher(self, run, outcomes):
        self._outcomes = outcomes
        return self

    def send(self, batch):
        self.now += self._cost * len(batch)
        self.sent += [(outgoing.id, self.now) for outgoing in batch]
        self._unanswered += [(outgoing.id, self.now + 0.002) for outgoing in batch]
        self.most_in_flight = max(self.most_in_flight, len(self._unanswered))

    def pump(self, timeout):
        self.now += max(timeout, 0) + 0.0003  # sleeps overshoot
        if self._frozen[0] < self.now < self._frozen[1]:
            self.now = self._frozen[1]
        while self._unanswered and self._unanswered[0][1] <= self.now:
            if self._blocked[0] < self.now < self._blocked[1]:
                break
            id = self._unanswered.popleft()[0]
            if self._refuse(self.now, id):
                self._outcomes.rejected([id], "full")
            else:
                self._outcomes.confirmed([id])

    def close(self):
        pass

    def _hear(self, progress):
        self.reports.append(progress)
        if progress.finished or self.now > self._until:
            self.pacer.stop()


def test_every_second_has_its_rate_within_one_percent():
    bench = Bench(steady(5000, 5))
    ids, times = np.array(bench.sent).T

    assert ids.tolist() == list(range(25_000))
    assert (times >= ids / 5000).all()
    assert np.bincount(times.astype(int))[:5] == pytest.approx([5000] * 5, rel=0.01)
    assert (bench.last.confirmed, bench.last.late, bench.last.held) == (25_000, 0, 0)


def test_a_slow_load_is_sent_on_time_with_two_waits_for_each_message(monkeypatch):
    waits, pump = [], Bench.pump
    monkeypatch.setattr(Bench, "pump", lambda bench, timeout: (waits.append(timeout), pump(bench, timeout)))
    bench = Bench(steady(25, 4))

    assert [at - id / 25 for id, at in bench.sent] == pytest.approx([0] * 100, abs=0.001)
    assert len(waits) <= 2 * 100
    assert all(report.sent.due == min(100, int(report.sent.at * 25) + 1) for report in bench.reports)


def test_a_blocked_broker_fills_the_cap_and_then_gets_what_it_is_owed():
    bench = Bench(steady(200, 10), blocked=(2, 7), max_in_flight=100)

    assert bench.most_in_flight == 100
    assert (bench.last.confirmed, bench.last.late) == (2000, 0)
    assert bench.last.held == pytest.approx(4.5, abs=0.15)
    assert dict(bench.sent)[1400] < 7.2


def test_a_stall_of_our_own_is_reported_as_ours():
    bench = Bench(steady(200, 10), frozen=(2, 5))

    assert max(report.sent.stall for report in bench.reports) == pytest.approx(3, abs=0.02)
    assert bench.last.late == pytest.approx(2.5 * 200, abs=5)
    assert bench.last.confirmed == 2000


def test_a_generator_that_is_too_slow_is_late_even_after_the_broker_held_it():
    assert Bench(steady(2000, 5), cost=0.001, blocked=(0.1, 0.6), max_in_flight=600).last.late > 5000


def test_a_stall_while_nothing_is_due_and_a_preload_in_mid_run_are_no_fault():
    bench = Bench([idle(5), preload(20_000), steady(100, 5)], frozen=(1, 4), cost=1e-4)
    assert bench.last.late == 0
    assert max(report.sent.stall for report in bench.reports) < 0.1


def test_what_is_in_flight_at_the_end_is_unknown():
    last = Bench(steady(100, 3), blocked=(1, 99), until=4, max_in_flight=150).last
    assert (last.due, last.sent - last.confirmed, last.unknown) == (300, 150, 150)


def test_a_refused_message_is_retried_with_a_doubling_pause_and_then_given_up():
    bench = Bench(steady(1, 1), refuse=lambda now, id: True, on_refusal=retry(4, backoff="100ms", max_backoff="300ms"))

    assert np.diff([time for _, time in bench.sent]) == pytest.approx([0.1, 0.2, 0.3], abs=0.045)
    assert (bench.last.refusals, bench.last.rejected, bench.last.confirmed) == (4, 1, 0)


def test_a_refusal_sheds_low_priority_for_a_second_and_retries_the_rest():
    bench = Bench(
        steady(100, 4),
        source=lambda id: Message(b"", priority=9 * (id % 2)),
        refuse=lambda now, id: 1 <= now < 1.05,
        on_refusal=shed(below_priority=5),
    )

    confirmed = {id for report in bench.reports for id in report.confirmed}
    assert confirmed >= set(range(1, 400, 2))
    assert bench.last.shed + bench.last.rejected == 400 - len(confirmed) == pytest.approx(52, abs=2)


def test_a_throttled_producer_stops_at_the_limit_and_is_not_late():
    last = Bench(steady(100, 5), on_refusal=throttle(120), until=5).last
    assert (last.confirmed, last.late, last.held) == (120, 0, 0)
    assert last.yielded == pytest.approx(last.at - 1.2, abs=0.05)


class Bursts(Bench):
    """Answers for all that is in flight at once, every 19 ms, and wakes the pacer when it does."""

    def pump(self, timeout):
        burst = (self.now // 0.019 + 1) * 0.019 + 1e-9
        self.now = min(burst, self.now + max(timeout, 0))
        if self.now == burst:
            self._outcomes.confirmed([id for id, _ in self._unanswered])
            self._unanswered.clear()


class Saturated(Bench):
    """Answers 32 messages every 2 ms, and wakes the pacer when it does."""

    def pump(self, timeout):
        answer = (self.now // 0.002 + 1) * 0.002 + 1e-9
        self.now = min(answer, self.now + max(timeout, 0))
        if self.now == answer:
            self._outcomes.confirmed([self._unanswered.popleft()[0] for _ in range(min(32, len(self._unanswered)))])


def test_a_saturated_broker_gets_few_large_batches_and_never_waits():
    bench = Saturated(steady(200_000, 10), cost=1e-7, until=2)

    assert bench.last.confirmed == pytest.approx(16_000 * bench.last.at, rel=0.01)
    assert len({time for _, time in bench.sent if time > 1}) == pytest.approx(16 * (bench.last.at - 1), abs=2)
    assert (bench.last.late, bench.last.most_in_flight) == (0, 5000)
    assert bench.last.held == pytest.approx(bench.last.at, rel=0.05)


def test_the_wait_for_a_broker_that_confirms_in_bursts_is_held_and_not_late():
    last = Bursts(steady(200_000, 10), cost=1e-7, until=3, max_in_flight=1200).last

    assert last.confirmed == pytest.approx(last.at / 0.019 * 1200, rel=0.02)
    assert last.late == 0
    assert last.held == pytest.approx(last.at, rel=0.05)
