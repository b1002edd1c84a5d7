"""How an audit chooses, runs and reports its scenarios, on the in-memory broker."""

import json
import sys

import pytest

from pytest_queuelag import (
    SCENARIOS,
    ChecksFailed,
    Command,
    HarnessError,
    UsageError,
    Workers,
    checks,
    cluster_at,
    steady,
)
from pytest_queuelag.reporting.overview import audit_table, scenarios_of
from pytest_queuelag.run.audit.auditor import Auditor
from tests.support.wording import raises, snapshot

from .consumers import audit

QUICK = {"pace": 80, "duration": "4s"}


def statuses(found):
    return {name: (result.status, result.finding and result.finding.code) for name, result in found.scenarios.items()}


def test_a_bug_fails_only_the_scenario_that_shows_it(memory_broker, queuelag, queuelag_output, tmp_path):
    """The witness keeps its results, so the later scenarios also show that the messages' numbers go on."""
    found = audit(queuelag, memory_broker, "memory", "not_idempotent", tmp_path, ["duplicates", "burst"], **QUICK)
    assert statuses(found) == {"duplicates": ("fail", "not_idempotent"), "burst": ("pass", None)}
    assert found["duplicates"].finding.numbers == {"duplicated": 4}  # one in ten of 40 msg/s for a second

    labels = [label for label, _ in queuelag_output.rows()]
    assert labels == ["FAIL", "duplicates  FAIL", "burst       PASS", "report"]
    page = queuelag_output.report.read_text()
    assert 'href="scenario-duplicates.html"' in page
    assert (queuelag_output.folder / "scenario-duplicates.html").exists()
    assert found["duplicates"].finding.remedy in page
    (saved,) = json.loads(queuelag_output.report.with_suffix(".json").read_text())["conclusions"]
    assert [each["status"] for each in saved["scenarios"]] == ["fail", "pass"]
    assert [row.split("|")[1:3] for row in audit_table(scenarios_of(queuelag_output)).splitlines()[2:]] == [
        [" `duplicates` ", " ❌ fail "],
        [" `burst` ", " ✅ pass "],
    ]


def test_an_exit_ends_its_scenario_and_the_next_starts_anew(memory_broker, queuelag, tmp_path):
    chosen = ["connections_cut", "duplicates"]
    found = audit(queuelag, memory_broker, "memory", "never_reconnects", tmp_path, chosen, **QUICK)
    assert statuses(found) == {"connections_cut": ("fail", "consumers_gone"), "duplicates": ("pass", None)}


def test_a_failure_at_the_usual_rate_leaves_the_rest_unrun(memory_broker, queuelag):
    with pytest.raises(ChecksFailed) as raised:
        queuelag.audit(memory_broker.queue("orders"), Workers(1, work="100ms"), 40, duration="5s", within="1s")
    found = raised.value.audit
    assert statuses(found) == {"steady": ("fail", "under_capacity")} | dict.fromkeys(SCENARIOS[1:], ("not run", None))
    assert found.pace is None
    snapshot(*(result.message for result in list(found.scenarios.values())[1:]))


def test_the_pace_is_measured_before_a_run_that_asks_for_it(memory_broker, queuelag):
    """A measurement during the run would discard that run's backlog."""

    def own(audit):
        with audit.start(steady(audit.rate, "0.2s")) as live:
            audit.budget(100)
            assert audit.runs[-1] is live
        live.recording.expect(checks.nothing_lost())

    assert queuelag.audit(memory_broker.queue("orders"), Workers(1, work="50ms"), 5, own).pace


def test_a_scenario_of_the_users_gets_the_pace_and_its_budgets(memory_broker, queuelag):
    seen = {}

    def own(audit):
        seen.update(budgets=[audit.budget(), audit.budget(600), audit.budget(600, under_load=False)])
        audit.run(steady(audit.rate, "0.2s")).expect(checks.nothing_lost())

    orders = memory_broker.queue("orders")
    assert queuelag.audit(orders, Workers(2), 40, own, pace=100)["own"].status == "pass"
    assert seen["budgets"] == [20, 20 + 2 * 600 / 60, 20 + 2 * 600 / 100]
    queuelag.audit(orders, Workers(2), 40, own, pace=100, within={"own": "7s"})
    assert seen["budgets"] == [7, 7, 7]


def test_a_scenario_that_cannot_be_decided_gets_one_longer_attempt(memory_broker, queuelag, queuelag_output):
    durations = []

    def brief(audit):
        durations.append(audit.duration)
        audit.run(steady(audit.rate, audit.duration)).expect(checks.lag_bounded())

    with pytest.raises(AssertionError) as raised:
        queuelag.audit(memory_broker.queue("orders"), Workers(2), 40, brief, duration=0.1)
    assert (raised.value.audit.status, durations) == ("inconclusive", [0.1, 0.5])
    assert queuelag_output.runs == []  # the first attempt is in no report


def test_a_scenario_must_judge_its_run(memory_broker, queuelag):
    with raises(UsageError):
        queuelag.audit(memory_broker.queue("orders"), Workers(1), 40, lambda audit: audit.run(steady(5, 0.2)).counts)


def test_a_consumer_that_never_starts_is_an_error_and_no_verdict(memory_broker, queuelag):
    with pytest.raises(HarnessError, match="exited with 3"):
        queuelag.audit(memory_broker.queue("orders"), Command([sys.executable, "-c", "exit(3)"]), 40)


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        ("deploy", {}),
        ("consumer_killed", {}),
        ("duplicates", {}),
        ("dependency_down", {"witness": list}),
        ("leader_lost", {}),
        ("alarm", {}),
        ("malformed", {"publish": lambda message: None}),
        ("stedy", {}),
        ([], {}),
        ("steady", {"within": {"brust": 5}}),
        ("steady", {"surge": "yes"}),
        ("steady", {"drain": 5}),
    ],
)
def test_what_cannot_be_run_is_an_error_if_it_is_asked_for(memory_broker, queuelag, scenario, options):
    with raises(UsageError):
        queuelag.audit(memory_broker.queue("orders"), Command("true"), 40, scenario, **options)


@pytest.mark.parametrize("allowed", [False, True])
def test_an_existing_broker_gets_malformed_messages_only_with_consent(memory_broker, queuelag_output, allowed):
    memory_broker.queue("orders")
    with cluster_at(memory_broker.url, allow_faults=allowed) as existing:

        def refusal(scenario):
            try:
                Auditor(existing.attach("orders"), Command("true"), 40, scenario, {}, queuelag_output)
            except UsageError as error:
                return snapshot(error) or scenario
            return None

        refused = [
            name for name in ("steady", "cold_start", "connections_cut", "leader_lost", "malformed") if refusal(name)
        ]
    assert refused == ["cold_start", "connections_cut", "leader_lost", "malformed"][: 3 if allowed else 4]
