"""What the account, stacks, spans, `publish=`, Compose and the audit cost, on a usual input and on ten times that."""

import asyncio
import json
import queue
import sys
import time
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from pytest_queuelag import Command, Queuelag, Recording, Workers, checks, steady
from pytest_queuelag.load.schedule import Schedule
from pytest_queuelag.reporting.output import RunOutput
from pytest_queuelag.run.accounting.spans import SpanLedger
from pytest_queuelag.runtime.nodes.base import Interface
from pytest_queuelag.traces.handle import Collector
from pytest_queuelag.traces.job import CollectorJob
from tests.audits.consumers import PROGRAMS, store
from tests.support.spans import RUN

from . import results
from .measuring import SIZES, command, cpu_seconds
from .profiled_recordings import profiled_run
from .span_exports import SPANS_FOR_A_MESSAGE, exports

STACK = Path(__file__).parents[1] / "examples/stack/compose.yml"
EXPECTED = ("lag_bounded", "time_lag_below=5s", "drains_within=30s", "nothing_lost")

each_size = pytest.mark.parametrize("size", SIZES.values())


class Stopwatch(dict):
    """The seconds of each step, by the clock or by another timer."""

    def __init__(self, timer=time.monotonic):
        self._timer, self._last = timer, timer()

    def lap(self, step):
        self[step], self._last = round(self._timer() - self._last, 2), self._timer()


def judge_and_report(run, output, watch):
    verdicts = run.judge(
        checks.lag_bounded(), checks.time_lag_below(5), checks.drains_within(30), checks.nothing_lost()
    )
    output.judged(run, list(verdicts))
    findings = [finding.code for finding in run.findings]
    watch.lap("judge")
    output.rows()
    watch.lap("report")
    return findings


@each_size
@pytest.mark.queuelag(nodes=1)
def test_the_account(kafka_cluster, tmp_path, size):
    """100,000 messages with ids of the test's own, of which the witness lacks every tenth. In seconds of our CPU."""
    count, name = 100_000 * size, "order-{}".format
    rows, runs = [name(n) for n in range(count) if n % 10], []

    def witness():
        return rows[: runs[0].sent.confirmed * 9 // 10] if runs and runs[0].sent else []

    orders, output, watch = kafka_cluster.queue("orders"), RunOutput(tmp_path, None), Stopwatch(time.process_time)
    with Queuelag(output).start(orders, steady(count / 10, 10), Workers(2), 20, witness=witness, ids=name) as live:
        watch.lap("start")
        runs.append(live)
    watch.lap("run")
    assert len(live.recording.ids.lost) == count // 10
    watch.lap("ids")
    judge_and_report(live.recording, output, watch)
    results.record(f"cpu_of_the_account[{count} ids]", watch)


@pytest.mark.parametrize(("copies", "seconds"), [(2, 60), (2, 600), (20, 60)])
def test_stacks_and_spans(tmp_path, copies, seconds):
    """A run that fails, judged as in a test and by `queuelag report`. In seconds of CPU."""
    profiled_run(copies, seconds).save(path := tmp_path / "run.jsonl.gz")
    output, watch = RunOutput(tmp_path / "report", None), Stopwatch(time.process_time)
    run = Recording.load(path)
    output.recorded(run, output.next_stem())
    watch.lap("open and save")
    assert judge_and_report(run, output, watch) == ["under_capacity"]
    expected = (f"--expect={check}" for check in EXPECTED)
    watch["command"] = command(tmp_path, "pytest_queuelag.cli", "report", path, *expected, exit_codes=[1])["cpu"]
    results.record(f"cpu_of_stacks_and_spans[{copies} copies, {seconds} s]", watch)


@each_size
def test_collecting_spans(size):
    """The shares of a core for 5,000 spans a second: in the collector, and in the test's process with the sending."""
    seconds, rate = 4, 5000 * size
    schedule, reports = Schedule(steady(rate // SPANS_FOR_A_MESSAGE, seconds)), queue.SimpleQueue()
    bodies, ledger = list(exports(schedule.total)), SpanLedger(schedule, 0.2, time.monotonic() - 7200)
    collector = Collector(CollectorJob(RUN, (Interface(),)), reports.put)
    with ExitStack() as stack:
        stack.callback(collector.stop)
        address = urlsplit(collector.endpoint(Interface())).netloc
        connection = stack.enter_context(closing(HTTPConnection(address, timeout=30)))
        began, everything, own = time.monotonic(), cpu_seconds(), time.process_time()
        for number, body in enumerate(bodies):
            time.sleep(max(0, began + seconds * number / len(bodies) - time.monotonic()))
            connection.request("POST", "/v1/traces", body)
            connection.getresponse().read()
            for attempt in reports.get(timeout=30).attempts:
                ledger.add(attempt)
        own, everything, took = time.process_time() - own, cpu_seconds() - everything, time.monotonic() - began
    assert ledger.handlers.succeeded == schedule.total
    cores = {"collector": round((everything - own) / seconds, 3), "test": round(own / seconds, 3)}
    results.record(f"cores_for_spans[{rate} a second]", cores, seconds=round(took, 2))


@each_size
@pytest.mark.parametrize("function", [lambda _: time.sleep(0.01), partial(asyncio.sleep, 0.01)], ids=["plain", "async"])
def test_a_publish_function(memory_broker, queuelag, request, function, size):
    """The share of a core in the test's process, for 200 calls a second that wait 10 ms and send nothing."""
    with queuelag.start(memory_broker.queue("orders"), steady(200 * size, 4), publish=function, drain=0) as live:
        began, cpu = time.monotonic(), time.process_time()
        live.wait(4)
        cores = (time.process_time() - cpu) / (time.monotonic() - began)
    assert live.recording.counts.confirmed == 800 * size
    kind = request.node.callspec.id.partition("-")[0]
    results.record(f"cores_for_publish[{kind}, {200 * size} a second]", round(cores, 3))


@each_size
def test_compose(tmp_path, size):
    """The example's broker and worker, with one idle service beside them. The load's 2 s are not counted."""
    idle = {"image": "${QUEUELAG_PYTHON_IMAGE:-python:3.13-slim}", "command": ["sleep", "600"]}
    (more := tmp_path / "more.json").write_text(json.dumps({"services": {f"idle-{n}": idle for n in range(size)}}))
    watch = Stopwatch()
    with closing(Queuelag(RunOutput(tmp_path / "report", None))) as queuelag:
        stack = queuelag.compose([STACK, more], broker="rabbitmq")
        watch.lap("up")
        orders, workers = stack.cluster.queue("orders", declare=False), stack.service("worker", count=size)
        queuelag.run(orders, steady(40, 2), workers).expect(checks.drains_within("20s"))
        watch.lap("run")
    watch.lap("down")
    results.record(f"seconds_of_compose[{size} workers]", {**watch, "run": round(watch["run"] - 2, 2)})


@each_size
def test_the_audit(kafka_cluster, queuelag, size):
    """All the scenarios at 40 msg/s, on a sound consumer that takes 10 ms, with a witness and a proxy."""
    argv = [sys.executable, "-c", f"import store; store.WORK /= {size}; import kafka_worker"]
    with store() as server:
        proxy = queuelag.proxy(*server.server_address, name="the store")
        audit = queuelag.audit(
            kafka_cluster.queue("orders"),
            Command(argv, cwd=PROGRAMS, env={"STORE_PORT": proxy.port}),
            40 * size,
            messages=lambda n: {"order": n},
            witness=lambda: list(server.orders),
            on_scenario=lambda result: print(f"{result.name} {result.seconds:.0f} s: {result.text}"),
        )
    scenarios = {name: round(result.seconds) for name, result in audit.scenarios.items()}
    results.record(f"seconds_of_the_audit[{40 * size} a second]", round(audit.seconds), **scenarios)
