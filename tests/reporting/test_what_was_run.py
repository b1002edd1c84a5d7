"""A report names what was run, and its tiles have the figures that the test gated on."""

import gzip
import re
import sys

import pytest
import requests
from markupsafe import Markup

from pytest_queuelag import Command, Recording, Workers, checks, from_response, steady
from pytest_queuelag.analysis.baseline.comparison import Change, Comparison
from pytest_queuelag.analysis.capacity.scaling import Scaling
from pytest_queuelag.recording.entries import ConsumerSetup, Event, Sample, Setup, SlotTraffic
from pytest_queuelag.reporting import parts
from pytest_queuelag.reporting.overview import Result, audit_table, write_overview
from pytest_queuelag.reporting.report import Report, Run
from pytest_queuelag.reporting.stage_diagram import diagram_of
from pytest_queuelag.reporting.tiles import tiles_of
from tests.analysis.checks.test_audit_checks import BACKLOG, holding, with_results_for_all_but
from tests.analysis.checks.test_flow_checks import ALARM, watched
from tests.support.histories import BURST, changed, fluid, plus, witnessed
from tests.support.outputs import search
from tests.support.paths import PROGRAMS, RECORDINGS, ROOT
from tests.support.tcp import LOOPBACK, echo_server
from tests.support.wording import snapshot

CALM = fluid(("steady", 100, 20))


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d[\d.]*", text.replace(",", ""))]


def opening(recording):
    sentences = Report("", Run(recording)).sentences()
    return [
        f"{heading}: {sentences[heading]}"
        for heading in ("Load", "API", "Consumers", "Witness")
        if heading in sentences
    ]


def test_a_run_through_an_api_names_its_parts_and_none_of_their_secrets(memory_broker, queuelag, queuelag_output):
    orders, made = memory_broker.queue("orders"), []
    api = queuelag.service([sys.executable, "-B", PROGRAMS / "memory_api.py", "--token=hunter2"], orders)

    def post_order(_):
        made.append((response := requests.post(api.url, timeout=30)).json()["id"])
        return response

    def stored():
        return list(made)

    with echo_server() as port:
        env = {"ECHO": queuelag.proxy(LOOPBACK, port, name="the database").port, "KEY": "hunter2"}
        worker = Command([sys.executable, PROGRAMS / "memory_consumer.py", "--password", "hunter2"], 2, env=env)
        ids = from_response(lambda response: response.json()["id"])
        run = queuelag.run(orders, steady(20, "0.5s"), worker, publish=post_order, ids=ids, witness=stored)
    queuelag_output.rows()

    python = sys.executable.rpartition("/")[2]
    diagram = diagram_of(run)
    ((stage,),) = diagram.columns
    assert (diagram.load, run.setup.producer_name) == ("10 HTTP requests", "post_order()")
    assert diagram.services == [("memory_api.py", f"{python} -B memory_api.py --token=…")]
    assert stage.consumers == ("2 copies of", f"{python} memory_consumer.py --password …")
    assert (parts.proxies_of(run), run.setup.witness_kind) == (["the database"], "function")
    drawn = Markup(re.search(r'id="stages".*?</section>', queuelag_output.report.read_text(), re.DOTALL)[0]).striptags()
    assert all(name in drawn for name in ("post_order()", "memory_api.py", "memory_consumer.py", "stored()"))
    kept = [path.read_bytes() for path in queuelag_output.folder.glob("report.*")]
    kept.append(gzip.decompress((queuelag_output.folder / "run-1.jsonl.gz").read_bytes()))
    assert not [text for text in kept if b"hunter2" in text or sys.executable.encode() in text]


def test_a_function_that_gives_no_http_response_sends_messages(memory_broker, queuelag):
    orders, done = memory_broker.queue("orders"), memory_broker.queue("done")
    run = queuelag.run(orders, steady(20, "0.1s"), Workers(1, handler=print), drain=0, publish=id, witness=done)
    assert diagram_of(run).load == "2 messages"
    assert (run.setup.consumers.name, run.setup.witness_kind, run.setup.witness_name) == ("print()", "queue", "done")


def test_each_kind_of_consumer_and_producer_is_named():
    def consumers(**fields):
        return changed(CALM, Setup, consumers=ConsumerSetup(count=4, **fields))

    runs = [
        consumers(kind="container", name="shop:2"),
        consumers(kind="composeservice", name="worker", command="celery -A shop worker"),
        consumers(kind="handler", has_workers=True, name="store()"),
        consumers(kind="workers", has_workers=True, work=0.01),
        changed(CALM, Setup, producer="locustfile", producer_name="shop.py", users=5),
        changed(CALM, Setup, producer="function", services=("gunicorn",), witness="orders"),  # which lacks the names
    ]
    names = ["shop:2", "celery -A shop worker", "store()", "10 ms", "shop.py", "gunicorn"]
    assert all(name in str(opening(run)) for name, run in zip(names, runs, strict=True))
    snapshot(*("\n".join(opening(run)) for run in runs))


@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("*.jsonl.gz")), ids=lambda path: path.name)
def test_a_recording_of_an_earlier_release_gives_the_kinds_without_the_names(path):
    run = Recording.load(path)
    assert 'id="stages"' in Report("", Run(run, run.verdicts)).html()
    snapshot("\n".join(opening(run)))


def test_slots_are_the_most_that_were_attached_together():
    def slot(at, number, **fields):
        return SlotTraffic(at=at, consumer=1, slot=number, **fields)

    run = plus(CALM, slot(1, 1), slot(1, 2, stands_for=3), slot(2, 1, attached=False), slot(3, 3), slot(4, 3))
    assert (parts.slots_in_words(run), parts.slots_in_words(CALM)) == ("4 slots in all", "")


def test_tiles_have_each_checks_own_figure_and_budget_also_once_saved(tmp_path):
    run = fluid(*BURST)  # 5 s at 1,000 msg/s on consumers that finish 400 leave 3,000, which drain at 200 a second
    wanted = checks.drains_within(20, after="burst"), checks.throughput_at_least(300, during="burst")
    run.save(tmp_path / "run.gz", run.judge(*wanted, checks.nothing_lost(), checks.lag_below(2000)))
    tiles = tiles_of(Recording.load(tmp_path / "run.gz").verdicts, [])
    assert [(tile.status, numbers(tile.value), numbers(tile.budget)) for tile in tiles] == [
        ("fail", [3000], [2000]),
        ("pass", [pytest.approx(15, abs=0.25)], [20]),
        ("pass", [400], [300]),
        ("pass", [0, 13_000], []),
    ]
    snapshot(*(f"{tile.name}: {tile.budget}" for tile in tiles))


@pytest.mark.parametrize(
    ("run", "status"),
    [
        pytest.param(changed(CALM, Sample, lambda sample: 3 < sample.at < 15, total=None), "inconclusive", id="unread"),
        pytest.param(plus(CALM, Event(at=5, kind="consumer_exited", detail="it exited")), "fail", id="an exit"),
    ],
)
def test_a_figure_within_its_budget_is_not_shown_for_a_check_that_did_not_pass(run, status):
    others = CALM.judge(checks.nothing_lost())
    tile, _ = tiles_of([*run.judge(checks.lag_below(50_000)), *others], [])
    assert (tile.status, numbers(tile.value), numbers(tile.budget)) == (status, [], [50_000])


@pytest.mark.parametrize(
    ("run", "check", "value", "budget"),
    [
        (fluid(("steady", 100, 20), workers=0, watch=0), checks.consumers_progress(stall=5), [19.8], [5]),
        (witnessed(CALM, lambda at: min(1990, 100 * at)), checks.drains_within(5), [10], [5]),
        (holding(BACKLOG, lambda at: 20, lambda at: 40 + 10 * at), checks.memory_bounded(growth="39MiB"), [40], [39]),
        (with_results_for_all_but([10, 13]), checks.gets_past([10, 11, 12]), [1, 5997], []),
        (watched(CALM), checks.throttled(20), [0], [20]),
        (watched(CALM), checks.publishers_blocked(2), [], [2]),
        (CALM, checks.refused_with(429), [0], []),
        (ALARM, checks.no_alarms(), [1], []),
        (ALARM, checks.never_blocked(), [1], []),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_a_failure_has_its_figure_and_budget(run, check, value, budget):
    (tile,) = tiles_of(run.judge(check), [])
    assert (tile.status, numbers(tile.value), numbers(tile.budget)) == ("fail", value, budget)
    snapshot(f"{tile.name}: {tile.value}, {tile.budget}")


def test_dead_letters_that_fail_several_checks_have_one_tile():
    run = Recording.load(ROOT / "tests/traces/recordings/spring_rabbitmq.jsonl.gz")
    (tile,) = tiles_of(run.judge(checks.lag_bounded(), checks.drains_within(5)), [])
    assert (tile.status, numbers(tile.value)) == ("fail", [8])


def test_each_stage_has_its_own_tile():
    slow = changed(fluid(("steady", 500, 20)), Setup, queue="emails")
    tiles = tiles_of(Recording(CALM.history, slow.history).judge(checks.lag_bounded()), [])
    assert [(t.status, t.queue, t.value) for t in tiles] == [
        ("fail", "emails", "+100 msg/s"),
        ("pass", "orders", "bounded"),
    ]


def test_searches_and_baselines_have_tiles():
    curve = Scaling({1: search(100, 120, 95), 2: search(200, 240, 190)}, target=150)
    slower = Comparison((Change("test", "capacity", "msg/s", "fail", baseline=400, current=300, allowed=360),))
    change, capacity, count = tiles_of([], [search(400, 600, 390), curve, slower])
    assert (change.status, change.value, capacity.value, count.value) == ("fail", "300 msg/s", "390 msg/s", "2")
    assert (numbers(change.budget), numbers(change.change)) == ([360], [-25, 400])
    snapshot(change.budget, change.change, count.name)


def test_a_short_time_changes_by_seconds_and_each_measure_counts_as_a_check():
    lag = Change("test", "p50 time lag", "s", "fail", baseline=0.01, current=2.01, allowed=0.5)
    drain = Change("test", "drain time", "s", "fail", baseline=1, current=None, allowed=2)
    tiles = tiles_of([], [comparison := Comparison((lag, drain))])
    assert [numbers(tile.change) for tile in tiles] == [[2, 10], [1]]
    result = Report("", conclusions=[(comparison, [])]).sentences()["Result"]
    assert numbers(result.splitlines()[1]) == [2]
    snapshot(result, *(f"{tile.name}: {tile.value}; {tile.change}" for tile in tiles))


def test_the_index_and_the_summary_give_each_commit_once(tmp_path):
    commits = ("0123456789ab", "0123456789ab", "", "<b>ba9876")
    write_overview(
        tmp_path,
        [Result(test="t", status="pass", rows=[], output="", report="", outline="", commit=c) for c in commits],
    )
    assert re.findall(r'"commit">([^<]*)', (tmp_path / "index.html").read_text()) == ["0123456789ab", "&lt;b&gt;ba9876"]
    assert re.findall(r"Commit `(.*)`", (tmp_path / "summary.md").read_text()) == ["0123456789ab", "<b>ba9876"]


def test_a_long_cause_in_the_summary_keeps_its_remedy():
    *_, row = audit_table(
        [("malformed", "fail", f"it exited\nconsumers_gone: {'a | line ' * 500}Catch it.")]
    ).splitlines()
    assert (len(row) < 1500, row.count("`<br>`"), row.endswith("Catch it.` |")) == (True, 1, True)
