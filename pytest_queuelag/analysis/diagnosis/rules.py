"""Findings: what is wrong with a run, with its numbers and its remedy. Each rule gives one finding or none."""

from collections.abc import Callable

from ..evidence.load import broken_load
from ..measures.curves import Curves
from ..windows import whole_run
from . import broker as broker_findings
from . import consumer as consumer_findings
from . import load as load_findings
from .finding import Finding

Rule = Callable[[Curves], Finding | None]

# Any of these makes "add consumers" bad advice.
BETTER_EXPLANATIONS: tuple[Rule, ...] = (
    consumer_findings.no_consumers,
    consumer_findings.poison_loop,
    consumer_findings.redelivery_storm,
    consumer_findings.jobs_failing,
    consumer_findings.consumers_hung,
    consumer_findings.hot_partition,
    consumer_findings.downstream_limit,
)
OTHERS: tuple[Rule, ...] = (
    consumer_findings.early_acknowledgement,
    load_findings.transient_burst,
    consumer_findings.slow_outliers,
    load_findings.priority_starvation,
    load_findings.producer_slowdown,
    broker_findings.broker_blocked,
    broker_findings.messages_dropped,
    broker_findings.resource_runway,
)


def better_explanations(curves: Curves) -> list[Finding]:
    return [finding for rule in BETTER_EXPLANATIONS if (finding := rule(curves))]


def diagnose(curves: Curves) -> list[Finding]:
    if not curves.samples or broken_load(curves, whole_run(curves.history)):
        return []
    found = better_explanations(curves)
    rules = OTHERS if found else (load_findings.under_capacity, *OTHERS)
    return found + [finding for rule in rules if (finding := rule(curves))]
