"""For each function of generator/locust/internals.py, a check against the installed locust. Run as a script."""

import locust  # isort: skip

import inspect
import json
import logging
import os
import tempfile
import traceback
from pathlib import Path

import gevent
import locust.main
import pytest
from gevent.event import Event
from locust.env import Environment
from locust.exception import StopUser
from locust.stats import RequestStats

from pytest_queuelag.generator.locust import internals
from pytest_queuelag.waiting import wait_for


def master_and_worker():
    master = Environment().create_master_runner("127.0.0.1", 0)
    worker = Environment().create_worker_runner("127.0.0.1", internals.port_of(master))
    wait_for("the worker", lambda: master.worker_count, timeout=30)
    return master, worker


def started(task, pause=0):
    user = type("Checked", (locust.User,), {"tasks": [task], "wait_time": locust.constant(pause)})
    runner = Environment(user_classes=[user]).create_local_runner()
    runner.start(1, 1)
    return runner


def port_of():
    assert master_and_worker()[0].worker_count == 1


def worker_id():
    master, worker = master_and_worker()
    assert list(master.clients) == [internals.worker_id(worker)]


def workers_of():
    master, _ = master_and_worker()
    (id,) = internals.workers_of(master)
    master.clients[id].state = locust.runners.STATE_MISSING
    assert (internals.workers_of(master), internals.workers_of(Environment().create_local_runner())) == ([], ["local"])


def replace_listener():
    runner, heard = Environment().create_local_runner(), []
    internals.replace_listener(runner, "news", lambda **_: heard.append("the first listener"))
    internals.replace_listener(runner, "news", lambda msg, **_: heard.append((msg.node_id, msg.data)))
    runner.send_message("news", 7)
    assert heard == [(internals.LOCAL, 7)]


def await_users():
    def task(_):
        gevent.sleep(0.05)
        done.append(True)
        raise StopUser

    done = []
    internals.await_users(started(task))
    assert done == [True]


def users_in_a_task():
    def task(_):
        greenlets.append(gevent.getcurrent())
        release.wait()

    greenlets, release = [], Event()
    runner = started(task, pause=600)
    wait_for("the task", lambda: greenlets, timeout=30)
    assert internals.users_in_a_task(runner) == {greenlets[0]: True}
    release.set()
    wait_for("the user to rest", lambda: internals.users_in_a_task(runner) == {greenlets[0]: False}, timeout=10)


def classes_in():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "shop.py")).write_text(
            "import locust\nclass Buyer(locust.User): pass\n"
            "class Sale(locust.LoadTestShape):\n    def tick(self): pass\n"
        )
        (user,), (shape,) = internals.classes_in(path)
    assert (user.__name__, type(shape).__name__) == ("Buyer", "Sale")


def seconds_of():
    assert internals.seconds_of("1h2m3s") == 3723
    with pytest.raises(ValueError, match="time"):
        internals.seconds_of("soon")


def hide_no_time_limit_message():
    (message,) = [line for line in inspect.getsource(locust.main).splitlines() if "use CTRL+C to interrupt" in line]
    internals.hide_no_time_limit_message()
    assert not logging.getLogger(locust.main.__name__).filter(logging.makeLogRecord({"msg": message}))


def stats_batch():
    """locust, told of the same requests one by one, is the witness."""
    ours, theirs = RequestStats(), RequestStats()
    ours.total.extend(internals.stats_batch(ours, timed=[(7, 2), (147, 1)], untimed=1, failed=1, size=10))
    for milliseconds in (7, 7, 147, None, None):
        theirs.log_request("GET", "/", milliseconds, 10)
    theirs.log_error("GET", "/", "refused")

    def timeless(stats):
        fields = stats.total.serialize().items()
        return {k: sum(v.values()) if "per_sec" in k else v for k, v in fields if k not in TIMES}

    assert timeless(ours) == timeless(theirs)


def add_errors():
    stats = RequestStats()
    stats.log_error("PUBLISH", "orders", "refused")
    internals.add_errors(stats, "PUBLISH", "orders", "refused", 4)
    assert ([error.occurrences for error in stats.errors.values()], stats.total.num_failures) == ([5], 1)


TIMES = ("start_time", "last_request_timestamp")

if __name__ == "__main__":
    failures = {}
    for name, function in vars(internals).items():
        if inspect.isfunction(function):
            try:
                globals()[name]()
                failures[name] = ""
            except Exception:
                failures[name] = traceback.format_exc()
    print(json.dumps(failures), flush=True)
    os._exit(0)
