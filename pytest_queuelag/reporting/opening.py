"""The sentences that open a report: what was tried, on which commit, and how much headroom there is."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from ..analysis import wording as say
from ..analysis.audit.result import NOT_RUN, Audit
from ..analysis.capacity.result import Capacity
from ..analysis.capacity.scaling import Scaling
from ..analysis.conclusion import Conclusion
from ..analysis.measures.time.consumer_count import running_consumers
from ..analysis.measures.time.headroom import busiest
from ..analysis.verdict import WORST_FIRST, Status, Verdict
from ..analysis.windows import under_load
from ..recording.entries import Origin
from ..recording.recording import Recording
from .conclusion_charts import trials_of

FURTHEST_ESTIMATE = 5  # times the load; a busy share says little about a load that is further off
NOT_MEASURED = "This run does not show how much more load the consumers could take. A capacity search measures that."


def tried(recording: Recording | None, conclusions: Iterable[Conclusion], trial: Recording | None) -> str:
    sentences = [*(_run(recording) if recording else []), *map(_search, conclusions), _who_ran(trial)]
    return " ".join(filter(None, sentences)) or "No run was recorded."


def tested_commit(origin: Origin) -> str:
    if not origin.commit:
        return "The commit was not recorded."
    state = {True: ", with uncommitted changes", False: "", None: "; it is not known whether files were changed"}
    return f"It ran on commit {origin.commit[:12]}{state[origin.uncommitted]}."


def result(judged: Sequence[Verdict | Conclusion]) -> str:
    """How many checks had each status, and the first line of the worst."""
    text = _tally([each.status for each in judged])
    worst = min(judged, key=lambda each: WORST_FIRST.index(each.status), default=None)
    if worst is None or worst.status == "pass":
        return text
    line = (worst.message if isinstance(worst, Verdict) else worst.rows()[0][1]).partition("\n")[0]
    return f"{text} {'Failed' if worst.status == 'fail' else 'Undecided'}: {line.rstrip('.')}."


def _tally(statuses: Sequence[Status]) -> str:
    total, counts = len(statuses), Counter(statuses)
    words: dict[Status, str] = {"fail": "failed", "inconclusive": "could not be decided", "pass": "passed"}
    if not total:
        return "No check was judged."
    if len(counts) == 1:
        subject = {1: "The one check", 2: "Both checks"}.get(total, f"All {total} checks")
        return f"{subject} {words[statuses[0]]}."
    return f"Of {total} checks, {_listed(f'{counts[s]} {word}' for s, word in words.items() if counts[s])}."


def headroom(recording: Recording | None, conclusions: Iterable[Conclusion], passed: bool) -> str:
    """What searches measured. Without one, an estimate from the busy share, if every stage has one."""
    if measured := [_capacity(each) for each in conclusions if isinstance(each, Capacity | Scaling)]:
        return " ".join(measured)
    if recording is None:
        return ""
    known = {name: found for name, queue in recording.queues.items() if (found := busiest(queue.curves))}
    if len(known) < len(recording.queues):
        return NOT_MEASURED
    name, (share, pace) = max(known.items(), key=lambda item: item[1].share)
    whose = f"the consumers of {name}" if len(known) > 1 else "the consumers"
    fact = f"At their busiest, {whose} had work {share:.0%} of the time and finished {say.rate(pace.finish)}."
    if not passed:
        return fact
    if not pace.idle:
        return f"{fact} This run shows no room beyond that."
    factor = math.floor(round(10 / share, 1)) / 10
    if factor > FURTHEST_ESTIMATE:
        return f"{fact} That is too little to estimate their limit from. A capacity search measures it."
    seen = all(queue.curves.last_covered.progress.by_outcomes for queue in recording.queues.values())
    room = f"about {factor:g} times that" + ("" if seen else ", if they acknowledge only after the work")
    return f"{fact} They may have room for {room}. This is an estimate, which a capacity search would test."


def _run(recording: Recording) -> list[str]:
    queues = list(recording.queues.values())
    fed = [queue for queue in queues if queue.curves.evidence.arrivals_known]
    later = [queue.setup.queue for queue in queues if not queue.curves.evidence.arrivals_known]
    history = queues[0].history
    if fed:
        load = _listed(f"{say.counted(_sent(queue), 'message')} to {queue.setup.queue}" for queue in fed)
        seconds = min(under_load(history).end, history.end)
        preloaded = bool(history.setup.phases) and not any(p.messages and p.end for p in history.setup.phases)
        pace = "before the run began" if preloaded and _sent(fed[0]) else f"over {say.span(seconds)}"
        sentences = [f"The test sent {load} {pace}{_busiest_phase(fed)}."]
        sentences += [f"It also watched {_listed(later)}."] if later else []
    else:
        sentences = [f"The test watched {_listed(later)} for {say.span(history.end)}."]
    sentences.append(_who_ran(recording))
    kinds = Counter(fault.kind.replace("_", " ") for fault in recording.faults.values())
    if faults := _listed(kind if count == 1 else f"{kind} ({count} times)" for kind, count in kinds.items()):
        sentences.append(f"Disruptions during the run: {faults}.")
    return sentences


def _sent(queue: Recording) -> int:
    return queue.counts.confirmed + queue.counts.rejected + queue.counts.unknown


def _busiest_phase(fed: Sequence[Recording]) -> str:
    phases = [phase for phase in fed[0].phases if phase.messages and phase.end > phase.start]
    if len(fed) > 1 or not phases or fed[0].counts.unsent or fed[0].counts.shed:  # the plan is not what was sent
        return ""
    rate, name = max((phase.messages / (phase.end - phase.start), phase.name) for phase in phases)
    return f", averaging {say.rate(rate)}" + (f" in the busiest phase, “{name}”" if len(fed[0].phases) > 1 else "")


def _who_ran(recording: Recording | None) -> str:
    queues = recording.queues.values() if recording else ()
    consumers = _listed(filter(None, (_consumers(queue, named=len(queues) > 1) for queue in queues)))
    return consumers and f"It ran {consumers}."


def _consumers(queue: Recording, named: bool) -> str:
    running = running_consumers(queue.curves)
    if running is None or not running[1].any():
        return ""
    fewest, most = running[1].min(), running[1].max()
    noun = "consumer" if queue.setup.consumers.work is None else "simulated consumer"
    text = say.counted(most, noun) + (f" on {queue.setup.queue}" if named else "")
    if fewest == most:
        return text
    return f"up to {text} ({say.amount(queue.consumer_seconds or 0)} consumer-seconds)"


def _search(conclusion: Conclusion) -> str:
    if isinstance(conclusion, Audit):
        count = sum(result.status != NOT_RUN for result in conclusion.scenarios.values())
        scenarios = f"{say.counted(count, 'scenario')} at {say.rate(conclusion.rate)}"
        return (
            f"An audit put the consumers of {conclusion.queue} through {scenarios}, in {say.span(conclusion.seconds)}."
        )
    if not (rates := [trial.rate for trial in trials_of(conclusion)]):
        return ""
    lowest, highest = say.amount(min(rates)), say.rate(max(rates))
    trials = f"{say.counted(len(rates), 'trial')} at {f'{lowest} to ' if min(rates) < max(rates) else ''}{highest}"
    if isinstance(conclusion, Scaling):
        return f"A search measured the capacity of {_listed(map(str, conclusion.points))} consumers, in {trials}."
    queue = f" of {conclusion.queue}" if isinstance(conclusion, Capacity) and conclusion.queue else ""
    return f"A search measured the capacity{queue}, in {trials}."


def _capacity(found: Capacity | Scaling) -> str:
    if isinstance(found, Scaling):
        count, best = max(found.points.items(), key=lambda item: item[1].rate)
        return f"With {say.counted(count, 'consumer')}: {_held(best, found.target)}"
    text = _held(found, found.needed)
    return text[0].upper() + text[1:]


def _held(found: Capacity, needed: float | None) -> str:
    if not found.rate:
        return "the checks were not seen to hold at any rate that was tried."
    text = f"the checks held at {say.rate(found.rate)}"
    if needed:
        text += f", which is {math.floor(round(100 * found.rate / needed, 6))}% of the {say.rate(needed)} asked for"
    if found.high is None:
        return f"{text}. The search found no upper limit."
    stage = f", and the limit is at {found.stage}" if found.stage and len(found.stages) > 1 else ""
    return f"{text}. The capacity is at most {say.rate(found.high)}{stage}."


def _listed(items: Iterable[str]) -> str:
    *others, last = [*items] or [""]
    return f"{', '.join(others)} and {last}" if others else last
