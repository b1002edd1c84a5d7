"""The controls that follow a remedy on RabbitMQ were recorded with the very number that the finding gives."""

import pytest

from pytest_queuelag import Recording

from .rabbitmq import SCENARIOS
from .rabbitmq_stages import Advised, Stage

STAGED = [scenario for scenario in SCENARIOS if isinstance(scenario.stage, Stage)]


def advised(setting):
    return [pytest.param(s, setting(s.stage), id=s.name) for s in STAGED if isinstance(setting(s.stage), Advised)]


@pytest.mark.parametrize(("control", "prefetch"), advised(lambda stage: stage.options.get("prefetch")))
def test_the_prefetch(control, prefetch):
    assert {consumer.prefetch for consumer in Recording.load(control.path).consumers} == {prefetch.read()}


@pytest.mark.parametrize(("control", "count"), advised(lambda stage: stage.count))
def test_the_number_of_consumers(control, count):
    assert len(Recording.load(control.path).consumers) == count.read()


def test_each_cause_has_a_control_that_follows_its_remedy():
    causes = {scenario.name: scenario.cause for scenario in SCENARIOS if scenario.cause and not scenario.unnamed}

    assert {causes[s.follows] for s in SCENARIOS if s.follows} == set(causes.values())
