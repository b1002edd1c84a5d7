"""`ids=from_response(...)`, with publish= and with a locustfile, on the in-memory broker."""

import re
import sys
from contextlib import closing
from uuid import UUID, uuid4

import msgspec
import pytest
from queuelag_memory.connection import Connection

from pytest_queuelag import Output, Recording, UsageError, Workers, checks, from_response, locustfile, steady
from pytest_queuelag.generator.job import Progress
from pytest_queuelag.generator.shards import ProgressMerger
from pytest_queuelag.load.response_ids import unpacked_id
from pytest_queuelag.run.accounting.response_ids import EarlyResults, ResponseIds
from pytest_queuelag.waiting import wait_for
from tests.support.judging import statuses
from tests.support.paths import PROGRAMS
from tests.support.wording import snapshot

BY_ID = from_response(lambda response: response["id"])


@pytest.fixture
def orders(memory_broker):
    return memory_broker.queue("orders")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("pytest_queuelag.run.control.drain.WITNESS_PATIENCE", 0.5)
    monkeypatch.setattr("pytest_queuelag.run.control.drain.PRODUCER_DELAY", 0.0)


def test_lost_and_repeated_messages_have_the_servers_ids_and_a_refused_one_needs_none(orders, queuelag, tmp_path):
    rows = ["an older row"]

    def api(message):
        if message.id == 5:
            return False
        rows.extend([f"ord-{message.id}"] * {3: 0, 7: 2}.get(message.id, 1))
        return {"id": f"ord-{message.id}"}

    run = queuelag.run(orders, steady(50, "0.2s"), publish=api, ids=BY_ID, witness=lambda: list(rows))
    run.save(tmp_path / "run.jsonl.gz")
    for each in (run, Recording.load(tmp_path / "run.jsonl.gz")):
        assert (each.ids.lost, each.ids.duplicated, each.counts.processed) == (["ord-3"], ["ord-7"], 8)
    assert statuses(run, checks.nothing_lost(), checks.no_duplicates()) == ["fail", "fail"]


def test_a_result_before_its_response_counts_from_when_the_witness_showed_it(orders, queuelag):
    rows, answers = [], []

    def api(_):
        rows.append(id := uuid4())
        wait_for("the witness to have shown it twice", lambda: answers.count([id]) >= 2, timeout=30)
        return {"id": id}

    def witness():
        answers.append(list(rows))
        return answers[-1]

    run = queuelag.run(orders, steady(10, "0.1s"), publish=api, ids=BY_ID, witness=witness)
    assert (run.counts.processed, run.ids.lost) == (1, [])
    assert run.end_to_end.max < run.publish_latency.max


def test_an_output_queue_may_show_a_result_before_its_response_too(memory_broker, orders, queuelag):
    done = memory_broker.queue("done")

    def api(message):
        body = {"body": f"ord-{message.id}", "key": None, "headers": {}, "priority": None}
        with closing(Connection(done.url)) as broker:
            broker.call("publish", "done", [body] * (2 if message.id == 1 else 1))
        wait_for("the witness to take it", lambda: done.backlog().total == 0, timeout=30)
        return {"id": body["body"]}

    witness = Output(done, id=lambda message: message.body.decode())
    run = queuelag.run(orders, steady(10, "0.3s"), publish=api, ids=BY_ID, witness=witness)
    assert (run.counts.processed, run.ids.lost, run.ids.duplicated) == (3, [], ["ord-1"])


def test_each_trial_of_a_search_knows_only_its_own_responses(orders, queuelag, monkeypatch):
    monkeypatch.setattr("pytest_queuelag.run.capacity.steady", lambda rate, _: steady(10, "0.3s"))
    rows = []

    def api(message):
        rows.extend([] if message.id == 4 else [f"ord-{message.id}"])
        return {"id": f"ord-{message.id}"}

    found = queuelag.capacity(orders, publish=api, ids=BY_ID, witness=lambda: list(rows), max_trials=2)
    assert len(found.trials) == 2
    runs = [run.recording for run in queuelag._observer._runs]
    assert [(run.counts.processed, run.ids.lost) for run in runs] == [(3, []), (2, ["ord-4"])]


USERS = """
from locust import HttpUser, constant, task

class Customer(HttpUser):
    wait_time = constant(0.1)

    @task
    def shop(self):
        for path in ("/orders", "/browse", "/reorder"):
            self.client.post(path)
"""


def test_the_requests_of_a_locustfile_in_two_processes(orders, queuelag, tmp_path):
    api, taken = queuelag.service([sys.executable, "-B", PROGRAMS / "memory_api.py"], orders), []
    (tmp_path / "users.py").write_text(USERS)
    run = queuelag.run(
        orders,
        locustfile(tmp_path / "users.py", 2, "1s", host=api.url, enqueues=["/orders", "POST /reorder"]),
        Workers(1, handler=lambda message: taken.append(UUID(message.body.decode()))),
        ids=from_response(lambda response: UUID(response.json()["id"])),
        witness=lambda: taken[1:],
        processes=2,
    )
    assert (run.counts.confirmed, run.ids.lost, run.ids.duplicated) == (len(taken), taken[:1], [])


@pytest.mark.parametrize(
    "answer",
    [{}, {"id": None}, {"id": ["a"]}, {"id": "the same"}, {"id": "old"}],
    ids=["raises", "none", "a list", "one id twice", "an old id"],
)
def test_an_id_that_cannot_be_used_is_an_error(orders, queuelag, answer):
    with pytest.raises(UsageError) as error:
        queuelag.run(orders, steady(10, "1m"), publish=lambda _: answer, ids=BY_ID, witness=lambda: ["old"])
    snapshot(re.sub(r"\d+", "N", str(error.value)))


def test_a_witness_with_another_type_of_id_is_an_error(orders, queuelag):
    rows = []

    def api(message):
        rows.append(message.id)
        return {"id": str(message.id)}

    with pytest.raises(UsageError, match=r"such as 0, .* such as '0'"):
        queuelag.run(orders, steady(10, "0.1s"), publish=api, ids=BY_ID, witness=lambda: list(rows))


def test_options_that_do_not_go_together_are_refused(orders, queuelag):
    for load, options in [
        (steady(1, 1), {"ids": BY_ID, "witness": list}),
        (steady(1, 1), {"ids": BY_ID, "publish": print}),
        (locustfile(__file__, 1, 1), {"ids": BY_ID, "witness": list}),
        (locustfile(__file__, 1, 1, enqueues="/"), {"ids": str, "witness": list}),
    ]:
        with pytest.raises(UsageError) as error:
            queuelag.run(orders, load, **options)
        snapshot(str(error.value))


@pytest.mark.parametrize("id", ["a", 0, 2**70, b"\xff", UUID(int=5), ("shop", (1, UUID(int=5)))])
def test_an_id_keeps_its_type_from_a_locust_worker_to_the_run(id):
    sent = Progress(due_times=[0.0], response_ids=[(0, from_response(lambda response: response).read(id))])
    merger, report = (
        ProgressMerger(2),
        msgspec.msgpack.decode(msgspec.msgpack.encode(sent, enc_hook=list), type=Progress),
    )
    merger.add(0, Progress(due_times=[0.0, 0.0]))
    ((place, found),) = merger.add(1, report).response_ids
    assert (place, unpacked_id(found)) == (2, id)


def test_the_oldest_results_without_a_response_are_forgotten(monkeypatch):
    monkeypatch.setattr("pytest_queuelag.run.accounting.response_ids.MOST_EARLY", 2)
    early = EarlyResults(ids := ResponseIds(0, 0))
    for at, id in enumerate("abcc"):
        early.add(id, at, again=False)
    ids.learn(list(enumerate("abc")))
    assert (early.take_known(), early.take_known()) == ([(1, 1), (2, 2)], [])
