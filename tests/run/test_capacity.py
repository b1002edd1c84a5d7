"""Searches, headroom and sweeps as a test calls them, with the simulated queue in the place of a broker."""

import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from pytest_queuelag import Backlog, Capacity, ChecksFailed, Inconclusive, Queue, Queuelag, UsageError, Workers, checks
from pytest_queuelag.analysis.baseline import measures
from pytest_queuelag.analysis.capacity.scaling import Scaling
from pytest_queuelag.brokers.traits import Traits
from pytest_queuelag.cli import app
from pytest_queuelag.recording.entries import Event, Ledger, Setup
from pytest_queuelag.run.trials import Trials
from tests.support.capacity_model import System
from tests.support.histories import changed, fluid, plus
from tests.support.wording import raises, snapshot


class Model(Queue):
    endpoint = leader = tap = None

    def __init__(self, *, ours=True, partitions=None, waiting=0, stuck=False, crashes=False):
        cluster = {"broker": "model", "shape": SimpleNamespace(url=""), "kinds": {"": Traits("")}, "has_alarms": False}
        super().__init__(type("Cluster", (), cluster)(), "q", ours=ours)
        self.partitions, self.waiting, self.stuck, self.crashes = partitions, waiting, stuck, crashes
        self.inherited, self.discards = [], 0

    def backlog(self):
        return Backlog(total=self.waiting)

    def discard_backlog(self):
        self.waiting, self.discards = 0, self.discards + 1

    def run(self, stages, load, drain):
        consumers = stages[self]
        if not load.messages:
            self.waiting *= self.stuck
            return changed(changed(fluid(("idle", 0, 1)), Setup, queue="q"), Ledger, final_backlog=self.waiting)
        self.inherited.append(self.waiting)
        system = System(consumers.count if consumers else 4, partitions=self.partitions, has_workers=bool(consumers))
        run = system.run(load.rates[0], load.duration, 0)
        self.waiting = run.backlog.final
        return plus(run, Event(at=1, kind="consumer_exited", detail="it exited with 1")) if self.crashes else run


@pytest.fixture
def shown():
    return []


@pytest.fixture
def runner(monkeypatch, shown):
    monkeypatch.setattr(Trials, "run", lambda trials, load, stages, drain: trials.target.run(stages, load, drain))
    return Queuelag(SimpleNamespace(concluded=shown.append))


def test_each_trial_starts_on_an_empty_queue_and_is_shown(runner, shown):
    queue, trials = Model(waiting=70), []
    found = runner.capacity(queue, Workers(4, work="10ms"), on_trial=trials.append)
    assert [(trial.rate, trial.status) for trial in trials] == [(448, "fail"), (390, "pass")]
    assert (queue.inherited, queue.waiting, shown) == ([0, 0], 0, [found])
    assert json.loads(json.dumps(found.as_json()))["rate"] == runner.measures.measures["capacity"].value == 390


def test_a_baseline_has_the_breakdown_of_the_highest_passing_trial(runner, monkeypatch):
    monkeypatch.setattr(measures, "breakdown_of", lambda trial: trial.phases[0].messages / trial.phases[0].end)
    found = runner.capacity(Model(), Workers(4, work="10ms"), start=100)
    best = max(trial.rate for trial in found.trials if trial.status == "pass")
    assert {trial.status for trial in found.trials if trial.rate != best} == {"pass", "fail"}
    assert runner.measures.breakdowns("capacity") == pytest.approx((best,), rel=0.001)


@pytest.mark.parametrize(("ours", "start"), [(True, 800), (False, 10)])
def test_very_fast_workers_start_higher_on_our_own_queue_and_a_lower_limit_is_still_found(runner, ours, start):
    found = runner.capacity(Model(ours=ours), Workers(4, work="1ms"))  # the model finishes 400 msg/s all the same
    assert found.trials[0].rate == start
    assert 380 <= found.rate <= 400 <= found.high


def test_a_queue_that_is_not_ours_is_drained_and_loaded_gently(runner):
    queue = Model(ours=False, waiting=70)
    found = runner.capacity(queue)
    assert 380 <= found.rate <= 400
    assert (queue.discards, queue.waiting) == (0, 0)
    assert all(left <= trial.rate / 4 for left, trial in zip(queue.inherited, found.trials, strict=True))
    assert max(trial.rate for trial in found.trials) <= 2 * 400


def test_a_backlog_that_does_not_drain_ends_the_search(runner):
    queue = Model(ours=False, waiting=70, stuck=True)
    found = runner.capacity(queue)
    assert (found.status, found.trials) == ("inconclusive", ())
    assert queue.waiting == 70
    snapshot(found.note)


def test_what_consumers_have_in_hand_from_other_producers_does_not(runner):
    found = runner.capacity(Model(ours=False, waiting=4, stuck=True), max_rate=10)
    assert (found.rate, found.limit) == (10, "max_rate")


def test_a_consumer_that_exits_fails_the_search(runner):
    found = runner.capacity(Model(crashes=True), Workers(4, work="10ms"))
    assert (found.status, len(found.trials)) == ("fail", 1)
    snapshot(found.trials[0].reason)


def test_headroom_tries_the_needed_rate(runner, shown):
    found = runner.headroom(Model(), Workers(4, work="10ms"), peak=200, factor=1.5)
    assert [trial.rate for trial in found.trials] == [300]
    with raises(ChecksFailed):
        runner.headroom(Model(), Workers(4, work="10ms"), peak=800, factor=1.5)
    assert (shown[-1].needed, round(shown[-1].high)) == (1200, 404)
    with raises(Inconclusive):
        runner.headroom(Model(ours=False), peak=300, max_trials=2)
    assert (shown[-1].needed, round(shown[-1].low), shown[-1].high) == (300, 20, None)


@pytest.mark.parametrize(("high", "error"), [(1200, ChecksFailed), (1201, Inconclusive), (None, Inconclusive)])
def test_headroom_passes_only_on_a_rate_that_was_seen_to_hold(high, error):
    found = Capacity(1170, high, "consumers", ())
    found.expect_headroom(1.5, peak=780)
    with raises(error):
        found.expect_headroom(1.5, peak=800)


def test_a_sweep_finds_where_partitions_run_out(runner):
    curve = runner.scaling(Model(partitions=4), Workers(1, work="10ms"), counts=(n for n in (8, 1, 2, 4)))
    assert curve.rates == pytest.approx({1: 100, 2: 200, 4: 400, 8: 400}, rel=0.05)
    assert [len(point.trials) for point in curve.points.values()] == [2, 2, 2, 2]
    assert (curve.plateau, curve.needed_for(250), curve.needed_for(500), curve.estimate_for(500)) == (4, 4, None, None)
    assert curve.partitions == 4
    snapshot(dict(curve.rows())["plateau"])
    assert list(runner.measures.measures) == [f"capacity with {count}" for count in (1, 2, 4, 8)]


def test_a_sweep_measures_the_count_for_a_target(runner, shown):
    curve = runner.scaling(Model(), Workers(1, work="10ms"), counts=[1, 6], target=250)
    assert (list(curve.points), curve.needed_for(250), curve.plateau) == ([1, 3, 6], 3, None)
    with raises(ChecksFailed):
        runner.scaling(Model(), Workers(1, work="10ms"), counts=[1, 2], target=450)
    assert (shown[-1].needed_for(450), shown[-1].estimate_for(450)) == (None, 5)


@pytest.mark.parametrize(
    "given",
    [
        pytest.param({"duration": "2s"}, id="short duration"),
        pytest.param({"tolerance": 0}, id="no tolerance"),
        pytest.param({"timeout": 5}, id="short timeout"),
        pytest.param({"max_trails": 3}, id="misspelt option"),
        pytest.param({"expect": checks.throughput_at_least(5)}, id="throughput check"),
        pytest.param({"expect": checks.time_lag_below(1, during="burst")}, id="unknown phase"),
        pytest.param({"messages": -1}, id="negative size"),
        pytest.param({"consumers": 4}, id="consumers a number"),
    ],
)
def test_bad_arguments_are_refused_before_any_trial(runner, given):
    queue = Model()
    with raises(UsageError):
        runner.capacity(queue, **given)
    assert not queue.inherited


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param("--simulate 4x10ms --command w", id="two kinds of consumer"),
        pytest.param("--simulate 4x10ms --headroom 1.5", id="headroom without peak"),
        pytest.param("--simulate 4x10ms --counts 1,x", id="count a letter"),
        pytest.param("--simulate 4x10ms --duration 1", id="short duration"),
        pytest.param("--simulate 4x10ms --expect fast", id="unknown check"),
        pytest.param("--simulate 4x10ms --expect throughput_at_least=5", id="throughput check"),
        pytest.param("", id="no consumers"),
    ],
)
def test_the_command_refuses_them_before_it_starts_a_cluster(arguments, monkeypatch, tmp_path):
    monkeypatch.setattr("pytest_queuelag.run.clusters.Clusters.get", lambda *_: pytest.fail("it started one"))
    monkeypatch.chdir(tmp_path)
    with raises(UsageError):
        CliRunner().invoke(app(), f"capacity kafka --queue q {arguments}", catch_exceptions=False)
    assert not list(tmp_path.iterdir())


def test_a_sweep_with_no_target_fails_if_no_rate_held_at_some_count():
    points = {1: Capacity(98, 101, "consumers", ()), 4: Capacity(0, 400, "consumers", (), False, "a consumer exited")}
    assert (Scaling(points).status, Scaling(points, target=50).status) == ("fail", "pass")
