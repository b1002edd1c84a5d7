"""The cause that an audit gives for each failed scenario, on recordings from real brokers."""

from pathlib import Path

import pytest

from pytest_queuelag import Recording, checks
from pytest_queuelag.analysis.audit.causes import cause_of, in_view_of
from pytest_queuelag.analysis.audit.result import ScenarioResult
from tests.support.wording import snapshot

RECORDINGS = Path(__file__).parent / "recordings"
# By the consumer's bug and the scenario: the check that fails, and the code of the cause.
EXPECTED = {
    "acks_first-consumer_killed": (checks.nothing_lost(), "acks_before_work"),
    "acks_early-consumer_killed": (checks.nothing_lost(), "acks_before_work"),
    "loses_its_inbox_on_sigterm-deploy": (checks.nothing_lost(), "lost_at_shutdown"),
    "rejects_while_stopping-deploy": (checks.nothing_lost(), "messages_dropped"),
    "sheds_over_rate_limit-burst": (checks.nothing_lost(), "messages_dropped"),
    "purges_on_start-cold_start": (checks.nothing_lost(), "messages_dropped"),
    "starts_at_the_end-cold_start": (checks.drains_within(20), "started_at_the_end"),
    "unbounded_inbox-cold_start": (checks.memory_bounded(), "unbounded_memory"),
    "gives_up_quietly-connections_cut": (checks.consumers_return(20, after="connections_cut"), "consumers_gone"),
    "declares_per_message-slow_network": (checks.lag_bounded(during="network_delay"), "under_capacity"),
    "swallows_store_errors-dependency_down": (checks.nothing_lost(), "messages_dropped"),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_the_cause(name):
    run, (check, code) = Recording.load(RECORDINGS / f"{name}.jsonl.gz"), EXPECTED[name]
    verdicts = run.judge(check)
    snapshot(cause := cause_of(run, verdicts))
    assert (verdicts[0].status, cause.code) == ("fail", code)


def result_of(name):
    run, (check, _) = Recording.load(RECORDINGS / f"{name}.jsonl.gz"), EXPECTED[name]
    return ScenarioResult(name.partition("-")[2], "fail", "", cause_of(run, run.judge(check)), recordings=(run,))


@pytest.mark.parametrize("later", ["acks_first-consumer_killed", "loses_its_inbox_on_sigterm-deploy"])
def test_a_fault_is_not_blamed_for_a_loss_that_also_happens_without_one(later):
    finding = result_of(later).finding
    with_a_fault, skipped = "swallows_store_errors-dependency_down", "starts_at_the_end-cold_start"
    assert in_view_of(map(result_of, (with_a_fault, skipped)), finding) is finding

    snapshot(instead := in_view_of([result_of("sheds_over_rate_limit-burst")], finding))
    assert (instead.code, "burst" in instead.remedy) == ("messages_dropped", True)
