"""The diagram of a run: its load, its API, and its stages with their consumers, dependencies and witnesses."""

from typing import NamedTuple

from ..analysis import wording as say
from ..analysis.measures.messages.stage_summary import StageSummary
from ..analysis.measures.time.dependencies import Dependency
from ..recording.entries import Witnessed
from ..recording.recording import Recording
from . import parts

MOST_DEPENDENCIES = 4  # of a stage; its section has them all


class Stage(NamedTuple):
    summary: StageSummary
    longest_time_lag: float | None  # from the same timings as the report's percentiles
    section: int  # the number of its section in the page
    findings: list[str]
    retry_queues: tuple[str, ...]
    peak_retries: int
    dead_letter_queues: tuple[str, ...]
    dead_letters: int
    kind: str
    consumers: parts.Part | None
    slots: str
    dependencies: list[tuple[str, str]]  # the name of each, and its calls in words
    witness: str
    results: str  # how many the witness had


class Diagram(NamedTuple):
    load: str  # empty if the run does not know how much was sent in all
    producer: str  # empty if the run only watched
    services: list[parts.Part]  # if the load may have gone through them
    columns: list[list[Stage]]


def diagram_of(recording: Recording) -> Diagram:
    queues = list(recording.queues.values())
    first = max(queues, key=parts.sent_to)
    producer, sent = parts.producer_of(first), parts.sent_to(first)
    services = [] if first.setup.producer == "harness" else parts.services_of(first)
    fed = sum(queue.curves.evidence.arrivals_known for queue in queues)
    load = say.counted(sent, producer.noun) if sent and fed == 1 else ""
    return Diagram(load, producer.name if first.phases else "", services, columns_of(recording))


def columns_of(recording: Recording) -> list[list[Stage]]:
    """The stages from the load onwards. Later stages share a column, unless the run knows their order."""
    stages = [_stage(recording, summary) for summary in recording.stages]
    first, later = ([stage for stage in stages if stage.summary.later == wanted] for wanted in (False, True))
    way = max(([stage.setup.queue for stage in queue.curves.covered] for queue in recording.queues.values()), key=len)
    if all(stage.summary.name in way for stage in later):
        columns = [[stage] for stage in sorted(later, key=lambda stage: way.index(stage.summary.name))]
    else:
        columns = [later]
    return [column for column in (first, *columns) if column]


def _stage(recording: Recording, summary: StageSummary) -> Stage:
    queue = recording.queues[summary.name]
    samples = queue.curves.samples
    return Stage(
        summary,
        longest_time_lag=queue.time_lag.max,
        section=list(recording.queues).index(summary.name) + 1,
        findings=[finding.code for finding in recording.findings if finding.queue == summary.name],
        retry_queues=queue.setup.retry_queues,
        peak_retries=max((sample.retries for sample in samples), default=0),
        dead_letter_queues=queue.setup.dead_letter_queues,
        dead_letters=queue.curves.balance.dead_letters.total,
        kind=queue.setup.kind,
        consumers=parts.consumers_of(queue),
        slots=parts.slots_in_words(queue),
        dependencies=[(each.name, _calls(each)) for each in queue.dependencies[:MOST_DEPENDENCIES]],
        witness=parts.witness_of(queue),
        results="".join(f"results of {say.counted(e.processed, 'message')}" for e in queue.history.all(Witnessed)[-1:]),
    )


def _calls(dependency: Dependency) -> str:
    calls, seconds = dependency.calls_per_message, dependency.seconds_per_message
    if calls is None or seconds is None:
        return f"{say.counted(dependency.calls, 'call')} in all"
    shared = ", by all stages together" if dependency.shared else ""
    return f"{say.counted(round(calls, 2), 'call')} and {say.span(seconds)} for each message{shared}"
