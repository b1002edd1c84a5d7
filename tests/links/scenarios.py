"""Runs through a link between two clusters. `make links` records them, and test_recorded.py judges the recordings."""

from pathlib import Path

from pytest_queuelag import Workers, idle, steady

RECORDINGS = Path(__file__).with_name("recordings")
RATE, ROUND_TRIP, PREFETCH = 200, 0.08, 8
CUT_DELAY = 0.4  # the round trip before a cut, so that messages are on their way when it comes


class Stage:
    def __init__(self, first, second, queuelag):
        self.first, self.second, self.queuelag = first, second, queuelag
        self.source, self.destination = first.queue("orders"), second.queue("copies")

    def shovel(self, **options):
        return self.first.shovel(self.source, self.destination, **{"reconnect_delay": 1, **options})

    def federate(self, **options):
        return self.second.federate(self.source, self.destination, reconnect_delay=1, **options)

    def start(self, seconds, workers=None, drain=None):
        return self.queuelag.start(self.source, steady(RATE, seconds), workers or Workers(1), drain=drain)

    def cut(self, link, workers=None, seconds=7, delay=CUT_DELAY):
        with link.delayed(delay), self.start(seconds, workers) as live:
            live.wait(1.5)
            with link.cut():
                live.wait(1.5)
        return live.recording

    def delayed(self, link):
        with self.start(6) as live, link.delayed(ROUND_TRIP):
            live.wait(6)
        return live.recording


def cut_on_confirm(stage):
    return stage.cut(stage.shovel(), seconds=9)


def cut_on_publish(stage):
    return stage.cut(stage.shovel(ack_mode="on-publish"))


def cut_no_ack(stage):
    return stage.cut(stage.shovel(ack_mode="no-ack"))


def cut_before_slow_consumers(stage):
    return stage.cut(stage.shovel(), Workers(1, work="4.5ms"), delay=0.001)


def cut_federation(stage):
    return stage.cut(stage.federate(), seconds=9)


def cut_while_idle(stage):
    link = stage.shovel()
    with stage.queuelag.start(stage.source, [steady(RATE, 1), idle(3)], Workers(1)) as live:
        live.wait(2.5)
        with link.cut():
            live.wait(1)
    return live.recording


def small_prefetch(stage):
    return stage.delayed(stage.shovel(prefetch=PREFETCH))


def enough_prefetch(stage):
    return stage.delayed(stage.shovel(prefetch=3 * PREFETCH))


def small_prefetch_federation(stage):
    return stage.delayed(stage.federate(prefetch=PREFETCH))


def alarm_at_the_destination(stage):
    stage.shovel(prefetch=50)
    with stage.start(60) as live:
        with stage.second.memory_alarm():
            live.wait(2.5)
        live.wait(1)
        live.end_load()
    return live.recording


def federation_without_consumers(stage):
    stage.federate()
    return stage.queuelag.run(stage.source, steady(RATE, 5), drain=0)


def federation_with_slow_consumers(stage):
    stage.federate(prefetch=20)
    with stage.start(6, Workers(1, work="10ms"), drain=0) as live:
        pass
    return live.recording


SCENARIOS = [
    cut_on_confirm,
    cut_on_publish,
    cut_no_ack,
    cut_before_slow_consumers,
    cut_federation,
    cut_while_idle,
    small_prefetch,
    enough_prefetch,
    small_prefetch_federation,
    alarm_at_the_destination,
    federation_without_consumers,
    federation_with_slow_consumers,
]
