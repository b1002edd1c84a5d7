"""A proxy in front of a real database."""

import sys

import numpy as np
import psycopg

from pytest_queuelag import Command, checks, steady
from tests.relay.test_network_faults import ride_out
from tests.support.judging import fails
from tests.support.paths import PROGRAMS
from tests.support.postgres import postgres


def test_a_consumer_rides_out_a_slow_and_an_absent_postgresql(memory_broker, queuelag):
    with postgres() as login, psycopg.connect(**login, autocommit=True) as own:
        own.execute(
            "CREATE TABLE orders (id int PRIMARY KEY, at timestamptz DEFAULT now(), pid int DEFAULT pg_backend_pid())"
        )
        database = queuelag.proxy(login["host"], login["port"])
        env = {"PGHOST": database.host, "PGPORT": database.port, "PGUSER": "postgres", "PGPASSWORD": login["password"]}
        consumer = Command([sys.executable, "-B", PROGRAMS / "postgres_consumer.py"], env=env)

        def stored():
            return [id for (id,) in own.execute("SELECT id FROM orders")]

        def now():
            return own.execute("SELECT now()").fetchone()[0]

        with queuelag.start(memory_broker.queue("orders"), steady(50, "5m"), consumer, str, witness=stored) as live:
            with database.delayed("100ms") as slow:
                live.wait("0.2s")
                since = now()
                live.wait("1.5s")
                until = now()
            outage = ride_out(live, database.down())
            live.end_load()
        query = "SELECT extract(epoch FROM at)::float FROM orders WHERE at BETWEEN %s AND %s ORDER BY at"
        pauses = np.diff([at for (at,) in own.execute(query, [since, until])])
        (sessions,) = own.execute("SELECT count(DISTINCT pid) FROM orders").fetchone()

    assert 0.1 <= pauses.min() < 0.19  # by the database's clock, each insert waited for one round trip
    assert sessions == 2
    fails(live.recording, checks.lag_below(30, during=slow))
    live.recording.expect(checks.nothing_lost(), checks.drains_within("30s", after=outage))
