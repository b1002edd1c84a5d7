"""The seconds that each interface takes, on a usual input and on one ten times larger."""

import time
from contextlib import closing
from functools import partial

import numpy as np
import psycopg
import pytest

from pytest_queuelag import Workers, checks, steady
from tests.support.locust_command import Locust
from tests.support.postgres import postgres

from . import results
from .long_recordings import kafka_run
from .measuring import SIZES, command


@pytest.fixture
def cli(tmp_path):
    return partial(command, tmp_path, "pytest_queuelag.cli")


def record(name, measure):
    results.record(f"seconds_of_{name}", {label: measure(size) for label, size in SIZES.items()})


def beyond_the_load(queuelag, queue, rate, consumers, **options):
    """The time of a run and its verdicts, less its load of 2 s."""
    began = time.monotonic()
    queuelag.run(queue, steady(rate, 2), consumers, **options).expect(checks.nothing_lost())
    return round(time.monotonic() - began - 2, 2)


def test_commands_without_an_input(cli):
    plan = cli("plan", "--backlog", 5000, "--arrival", 100, "--finish", 150)
    results.record("seconds_of_commands", {"--help": cli("--help"), "plan": plan})


def test_pytest_with_and_without_the_plugin(tmp_path):
    """100 tests that use none of its fixtures."""

    def measure(size):
        tests = "".join(f"def test_{n}():\n    assert {n} + 1 > {n}\n" for n in range(100 * size))
        (tmp_path / "test_plain.py").write_text(tests)
        run = partial(command, tmp_path, "pytest", "-q", "--assert=plain", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        return {"with": run("-p", "pytest_queuelag.plugin")["wall"], "without": run()["wall"]}

    record("pytest", measure)


def test_analyze(cli, tmp_path):
    """A week of readings a minute apart, for 5 queues."""

    def measure(size):
        times = np.datetime64("2024-03-04T00:00:00") + 60 * np.arange(7 * 1440)
        backlogs = np.random.default_rng(0).poisson(200, (len(times), 5 * size))
        heading = ",".join(["time", *(f"queue-{n}" for n in range(5 * size))])
        rows = (f"{at}Z,{','.join(map(str, row))}" for at, row in zip(times, backlogs.tolist(), strict=True))
        (tmp_path / "lag.csv").write_text("\n".join([heading, *rows]))
        return cli("analyze", "lag.csv")

    record("analyze", measure)


def test_report(cli, tmp_path):
    """Six minutes of a consumer that is seen from outside, on 24 partitions."""

    def measure(size):
        kafka_run(360 * size, 24, workers=False).save(tmp_path / "run.jsonl.gz")
        return cli("report", "run.jsonl.gz", "--expect", "lag_bounded", "--expect", "time_lag_below=10s")

    record("report", measure)


def test_watch(cli, rabbitmq_cluster):
    """Three queues for 3 s."""

    def measure(size):
        names = [rabbitmq_cluster.queue(f"orders-{size}-{n}", type="classic").name for n in range(3 * size)]
        return cli("watch", "--duration", 3, "--queue", *names, QUEUELAG_URL=rabbitmq_cluster.url)

    record("watch", measure)


def test_headless_locust(rabbitmq_cluster, tmp_path):
    """200 msg/s. The load's 2 s are not counted."""

    def measure(size):
        began = time.monotonic()
        arguments = f"--headless --queue orders --rate {200 * size} -t 2s --simulate 4x1ms --expect nothing_lost"
        with Locust(tmp_path, "steady.py", arguments, QUEUELAG_URL=rabbitmq_cluster.url) as locust:
            assert locust.exit_code() == 0
        return round(time.monotonic() - began - 2, 2)

    record("locust", measure)


def test_capacity(cli, rabbitmq_cluster):
    """A search on four workers that finish 400 msg/s."""

    def measure(size):
        arguments = ("--queue", f"orders-{size}", "--simulate", f"4x{10 / size:g}ms")
        return cli("capacity", *arguments, QUEUELAG_URL=rabbitmq_cluster.url)

    record("capacity", measure)


def test_a_database_witness(rabbitmq_cluster, queuelag):
    """100 msg/s, each of which a handler inserts into PostgreSQL."""
    with postgres() as login, closing(psycopg.connect(**login, autocommit=True)) as database:

        def measure(size):
            database.execute("drop table if exists orders; create table orders (id integer)")
            store = Workers(1, handler=lambda message: database.execute("insert into orders values (%s)", [message.id]))

            def stored():
                return [id for (id,) in database.execute("select id from orders")]

            orders = rabbitmq_cluster.queue(f"orders-{size}")
            return beyond_the_load(queuelag, orders, 100 * size, store, witness=stored)

        record("a_witness", measure)


@pytest.mark.parametrize(("broker", "rate"), [("redis", 500), ("sqs", 20)])
def test_job_queues(request, queuelag, broker, rate):
    cluster = request.getfixturevalue(f"{broker}_broker")
    beyond_the_load(queuelag, cluster.queue("first"), 1, Workers(1))  # the first run of a session also pays for imports
    record(broker, lambda size: beyond_the_load(queuelag, cluster.queue(f"orders-{size}"), rate * size, Workers(4)))
