"""Consumers on sarama, franz-go, kafka-go and amqp091-go with their defaults, healthy and with bugs.

The programs' bad message has the id 81. On Kafka that is offset 20 of partition 1.
"""

import os
import subprocess
from dataclasses import dataclass

from pytest import approx  # noqa: PT013

from pytest_queuelag import Command, checks, steady

from .kafka import BROKER
from .kafka_stages import numbered
from .scenario import PROGRAMS, Scenario

SARAMA, FRANZ, KAFKA_GO, AMQP = "sarama", "franz-go", "kafka-go", "amqp091-go"
KEEPS_UP = (checks.lag_bounded(), checks.consumers_progress(), checks.drains_within("7s"))
OUTCOMES = (checks.nothing_lost(), checks.no_duplicates())
SCENARIOS = []


@dataclass(frozen=True)
class Stage:
    client: str
    flags: str = ""
    rate: int = 40
    seconds: int = 10
    drain: int = 3
    witnessed: bool = False
    deploys: bool = False

    def __call__(self, cluster, queuelag, folder):
        env = os.environ | {"GOTOOLCHAIN": "auto"}  # an older Go then fetches the one that these clients need
        build = ["go", "build", "-trimpath", "-o", folder / "consumer"]  # a panic then quotes no path of this machine
        subprocess.run(build, cwd=PROGRAMS / "go", env=env, check=True)
        (done := folder / "done.log").touch()
        argv = [folder / "consumer", "-client", self.client, *self.flags.split()]
        program = Command(argv, cwd=folder, stop_timeout=15 if self.deploys else 0.5)
        witness = (lambda: done.read_text().split()) if self.witnessed or self.deploys else None
        load = steady(self.rate, 90 if self.deploys else self.seconds)
        with queuelag.start(cluster.queue("orders"), load, program, numbered, self.drain, witness=witness) as live:
            if self.deploys:
                live.wait(3)
                live.deploy()
                live.wait(5)
                live.end_load()
        return live.recording


def add(name, cause, stage, *says, checks=KEEPS_UP, **more):
    fixture, config = ("rabbitmq_cluster", None) if stage.client == AMQP else ("kafka_cluster", BROKER)
    name = f"go_{stage.client.removesuffix('-go')}_{name}"
    SCENARIOS.append(Scenario(name, fixture, stage.client, stage, cause, checks, says, config=config, **more))


def finishes(rate):
    return {"finish": approx(rate, rel=0.15)}


add("healthy", None, Stage(SARAMA))
# Each of the four partitions has a goroutine.
add("too_slow", "under_capacity", Stage(SARAMA, "-work 150ms", rate=60), numbers=finishes(4 / 0.15))
add("hangs", "partition_stuck", Stage(SARAMA, "-bad hangs"), numbers={"partition": 1, "offset": 20})
add("returns_an_error", "poison_loop", Stage(SARAMA, "-bad fails"), numbers={"partition": 1, "offset": 20})
add("panics", "consumers_gone", Stage(SARAMA, "-bad panics"), "nil map")
add("deploy", None, Stage(SARAMA, deploys=True), checks=OUTCOMES)

add("healthy", None, Stage(FRANZ, seconds=20, drain=8))
add("too_slow", "under_capacity", Stage(FRANZ, "-work 30ms", rate=60, seconds=30), numbers=finishes(33))
add("hangs", "consumers_hung", Stage(FRANZ, "-bad hangs", seconds=20))
add("deploy", None, Stage(FRANZ, deploys=True, drain=8), checks=OUTCOMES)

# It waits for a commit after each record, so its rates are low enough for a slow broker.
add("healthy", None, Stage(KAFKA_GO, rate=15))
add("too_slow", "under_capacity", Stage(KAFKA_GO, "-work 100ms", rate=20), numbers=finishes(9.5))
add("hangs", "consumers_hung", Stage(KAFKA_GO, "-bad hangs"))
add("logs_an_error", "messages_dropped", Stage(KAFKA_GO, "-bad fails", witnessed=True), checks=OUTCOMES)
add(
    "ignores_sigterm",
    "group_not_left",
    Stage(KAFKA_GO, "-style ignores_sigterm", rate=15, drain=10, deploys=True),
    checks=(checks.end_to_end_below("10s"),),
    besides=("lost_at_shutdown", "commit_per_message"),
)

add("healthy", None, Stage(AMQP), checks=KEEPS_UP)
add("too_slow", "under_capacity", Stage(AMQP, "-work 30ms", rate=60), numbers=finishes(33))
# The quorum queue drops the message after its 21st delivery.
add("requeues_for_ever", "poison_loop", Stage(AMQP, "-bad fails", drain=8), besides=("messages_dropped",))
add("panics", "consumers_gone", Stage(AMQP, "-bad panics"), "nil map")
add("deploy", None, Stage(AMQP, deploys=True), checks=OUTCOMES)
add(
    "acknowledges_first",
    "acks_before_work",
    Stage(AMQP, "-style auto_ack -work 30ms", rate=60, witnessed=True),
    besides=("under_capacity",),
)
