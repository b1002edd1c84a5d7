"""A report's opening sentences, its commit, its diagram of the stages, and the charts that it folds away."""

import re
import subprocess
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from pytest_queuelag import Recording, Workers, checks, cli, preload
from pytest_queuelag.recording.entries import FaultSpan, Ledger, Origin, Sample, Setup, Worked
from pytest_queuelag.reporting.chart import shown
from pytest_queuelag.reporting.figures import QueueFigures
from pytest_queuelag.reporting.opening import NOT_MEASURED
from pytest_queuelag.reporting.origin import COMMIT_VARIABLES, origin_of
from pytest_queuelag.reporting.output import RunOutput
from pytest_queuelag.reporting.report import PytestOutcome, Report, Run
from pytest_queuelag.reporting.stage_diagram import columns_of
from tests.analysis.measures.messages.test_pipelines import both_forms, later
from tests.support.histories import BURST, changed, edited, fluid, plus, without_workers
from tests.support.outputs import record, search
from tests.support.paths import ROOT
from tests.support.wording import snapshot

CALM = fluid(("steady", 100, 20))  # 4 workers who could finish 400 a second
SCALED = edited(fluid(*BURST), Worked, lambda worked: {"workers": 8 if 10 <= worked.at < 30 else 4})


def sentences(recording, *wanted):
    return Report("", Run(recording, recording.judge(*wanted or [checks.nothing_lost()]))).sentences()


def figures(text):
    return [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", text)]


def together(*stages):
    return Recording(*(stage.history for stage in stages))


def git(folder, *arguments):
    options = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *options, *arguments], cwd=folder, text=True).strip()


def test_it_says_what_was_tried_and_what_came_of_it():
    run = plus(fluid(*BURST), FaultSpan(kind="deploy", start=2, effect=2, end=4))
    (failure,) = run.judge(checks.lag_below(2000))
    opening = sentences(run, checks.nothing_lost(), checks.lag_below(2000))
    assert failure.message.splitlines()[0] in opening["Result"]
    assert figures(opening["Result"])[-2:] == [1, 1]
    assert figures(opening["Load"] + opening["Consumers"]) == [13_000, 45, 1000, 4]
    assert opening["Headroom"] == NOT_MEASURED
    snapshot(*(f"{label}: {text}" for label, text in opening.items()))


def test_a_test_that_fails_beside_its_checks_opens_with_that():
    report = Report("", Run(CALM, CALM.judge(checks.nothing_lost())), outcome=PytestOutcome("fail", "KeyError"))
    snapshot(report.sentences()["Result"])
    assert "room" not in report.sentences()["Headroom"]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        pytest.param(CALM, [25, 100, 4], id="calm"),
        pytest.param(fluid(("calm", 100, 20), ("peak", 200, 4)), [50, 200, 2], id="peak"),
        pytest.param(fluid(("steady", 10, 20)), [2, 10], id="nearly idle"),
        pytest.param(changed(CALM, Sample, total=500), [], id="idle beside a backlog"),
        pytest.param(fluid(*BURST), [100, 400], id="overloaded"),
        pytest.param(
            together(CALM, changed(fluid(("steady", 100, 20), capacity=200), Setup, queue="emails")),
            [50, 100, 2],
            id="two stages",
        ),
        pytest.param(without_workers(CALM), [], id="unseen consumers"),
        pytest.param(SCALED, [], id="scaled"),
        pytest.param(changed(CALM, Setup, partitions=4), [], id="partitions"),
        pytest.param(together(CALM, later("packed")), [], id="an unseen stage"),
    ],
)
def test_headroom_is_estimated_only_from_a_busy_share_of_every_stage(run, expected):
    """The figures are the busy share in percent, the finish rate, and how many times that there is room for."""
    headroom = sentences(run, checks.lag_below(5000))["Headroom"]
    assert figures(headroom) == expected
    assert (headroom == NOT_MEASURED) == (not expected)
    snapshot(headroom)


def test_a_search_gives_the_headroom_that_it_measured():
    found = replace(search(400, 600, 300, 390), needed=300, stage="packed", stages=("orders", "packed"))
    opening = Report("", conclusions=[(found, [])]).sentences()
    assert figures(opening["Load"]) == [3, 300, 600]
    assert figures(opening["Headroom"]) == [390, 130, 300, 600]
    snapshot(opening["Load"], opening["Headroom"])


def test_a_search_shows_the_stages_of_its_fastest_passing_trial(tmp_path):
    output = RunOutput(tmp_path, None)
    for rate in (300, 380, 500):
        record(output, fluid(("steady", rate, 2)))
    output.concluded(search(400, 300, 380, 500))
    output.rows()
    assert "<dt>Finished</dt><dd>380 msg/s" in (tmp_path / "report.html").read_text()


def test_the_commit_is_that_of_the_tests_repository_or_else_of_ci(tmp_path, monkeypatch):
    for name in COMMIT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    test, service = tmp_path / "test_a.py", tmp_path / "service.py"
    assert origin_of(test) == Origin()
    monkeypatch.setenv("CI_COMMIT_SHA", "abc")
    assert origin_of(test) == Origin(commit="abc", uncommitted=None)

    for file in (test, service):
        file.touch()
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        git(tmp_path, *arguments)
    (new := tmp_path / "test_new.py").touch()
    assert origin_of(test) == Origin(commit=git(tmp_path, "log", "--format=%H"), uncommitted=False)
    assert origin_of(new).uncommitted
    service.write_text("changed")
    assert origin_of(test).uncommitted


def test_a_run_keeps_its_test_and_docstring(memory_broker, queuelag, request, tmp_path):
    """Orders <b>keep</b> up.

    At amqp://user:hunter2@host/ too.
    """
    queuelag.run(memory_broker.queue("orders"), preload(1), Workers(1)).save(tmp_path / "run.gz")
    origin = Recording.load(tmp_path / "run.gz").setup.origin
    assert origin.test == request.node.nodeid
    assert origin.description == "Orders <b>keep</b> up.\n\nAt amqp://user:***@host/ too."


@pytest.mark.parametrize(
    "origin", [Origin(commit="0123456789abcdef", uncommitted=True), Origin()], ids=["uncommitted", "none"]
)
def test_a_saved_run_shows_its_own_commit_wherever_the_report_is_made(origin, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_SHA", "elsewhere")
    changed(CALM, Setup, origin=origin).save(saved := tmp_path / "run.gz")
    CliRunner().invoke(cli.app(), ["report", str(saved), "--output", str(tmp_path)], catch_exceptions=False)
    sentence = sentences(changed(CALM, Setup, origin=origin))["Commit"]
    assert sentence in (tmp_path / "report.html").read_text()
    snapshot(sentence)


def test_later_stages_follow_each_other_only_where_their_order_is_known():
    def names(run):
        return [[stage.summary.name for stage in column] for column in columns_of(run)]

    assert names(both_forms(2000, 2000, 2000)[0]) == [["orders"], ["packed"], ["shipped"]]
    assert names(together(later("packed"), CALM, later("billed"))) == [["orders"], ["packed", "billed"]]


def test_a_stage_shows_its_retry_and_dead_letter_queues():
    run = changed(CALM, Setup, retry_queues=("orders.retry",), dead_letter_queues=("orders.dead",))
    run = edited(run, Sample, lambda s: {"retries": 7 * (5 < s.at < 9), "set_aside": 3 * (s.at >= 9)})
    run = changed(run, Ledger, dead_lettered={"rejected": 3})
    page = Report("", Run(run)).html()
    notes = dict(re.findall(r'(orders\.\w+)<span class="more">([^<]*)', page))
    assert {queue: figures(note)[0] for queue, note in notes.items()} == {"orders.retry": 7, "orders.dead": 3}
    snapshot(*notes.values())


@pytest.mark.parametrize(
    ("run", "wanted", "troubled", "expected"),
    [
        (CALM, [], False, set()),
        (CALM, [checks.throughput_at_least(90)], False, {"Rates"}),
        (CALM, [checks.lag_below(500)], False, set()),
        (CALM, [], True, {"Rates", "Backlog"}),
        (changed(CALM, Sample, lambda sample: sample.at == 5, total=None), [], False, {"Rates", "Backlog"}),
        (fluid(("calm", 100, 10), ("peak", 300, 10)), [], False, {"Rates"}),
        (SCALED, [], False, {"Rates", "Backlog", "Consumers"}),
    ],
)
def test_flat_charts_are_folded_unless_they_bear_on_a_verdict(run, wanted, troubled, expected):
    _, (queue,) = Run(run, run.judge(*wanted) if wanted else []).charts()
    opened, folded = ({chart.title for chart in charts} - {"Time lag"} for charts in queue.open_and_folded(troubled))
    assert (opened, folded) == (expected, {"Rates", "Backlog", "Consumers"} - expected)


def test_consumers_are_drawn_against_the_backlog_and_a_deploy_has_its_own_row():
    _, (queue,) = Run(plus(SCALED, FaultSpan(kind="deploy", start=2, effect=2, end=4))).charts()
    (chart,) = (chart for chart in queue.main_charts() if chart.title == "Consumers")
    assert figures(chart.aside) == [4 * 45 + 4 * 20]
    snapshot(chart.aside)
    assert (chart.traces[0].peak, chart.backdrop.peak) == ("8", "3,000")
    assert {row.kind: row.spans for row in queue.timeline()}["deploy"] == [("deploy", 2, 4)]


def saved(name):
    (path,) = ROOT.glob(f"tests/*/recordings/{name}.jsonl.gz")
    return Recording.load(path)


@pytest.mark.parametrize("name", ["one_of_three_hangs", "go_franz_hangs", "newest_first_after_a_burst-list"])
def test_the_longest_time_lag_in_the_diagram_is_that_of_the_percentiles(name):
    run = saved(name)
    assert f"<dt>Longest time lag</dt><dd>{shown(run.time_lag.max, 's')}" in Report("", Run(run)).html()


def test_a_later_stage_shows_its_own_time_under_another_name():
    page = Report("", Run(together(CALM, later("packed")))).html()
    assert re.findall(r"<dt>(Longest [^<]*)", page) == ["Longest time lag", "Longest in this stage"]


def test_a_message_that_a_hung_consumer_holds_is_the_oldest_although_others_pass_it():
    run = saved("one_of_three_hangs")
    assert [run.stages[0].waiting_time, run.backlog.oldest] == pytest.approx([run.time_lag.max] * 2, abs=0.5)


def test_a_dropped_message_does_not_age_in_the_queue():
    run = saved("purges_on_start-cold_start")
    assert run.backlog.oldest < run.history.end / 2


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("swallows_one_in_twenty-rabbitmq", "10 left the queue unprocessed"),
        ("one_of_three_hangs", "10 unfinished at the last reading"),
        ("broker_dies_for_good-stream", "drain time unknown"),
    ],
)
def test_the_line_on_lag_says_why_there_is_no_drain_time(name, ending):
    assert QueueFigures(saved(name)).in_a_line().endswith(f", {ending}")
