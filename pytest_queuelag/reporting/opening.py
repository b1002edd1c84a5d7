"""The sentences that open a report: what was tried, on which commit, and how much headroom there is."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from ..analysis import wording as say
from ..analysis.audit.result import NOT_RUN, Audit
from ..analysis.baseline.comparison import Change, Comparison
from ..analysis.capacity.result import Capacity
from ..analysis.capacity.scaling import Scaling
from ..analysis.conclusion import Conclusion
from ..analysis.measures.time.consumer_count import deploys
from ..analysis.measures.time.headroom import busiest
from ..analysis.verdict import WORST_FIRST, Verdict
from ..analysis.windows import under_load
from ..recording.entries import Origin
from ..recording.recording import Recording
from . import parts
from .conclusion_charts import trials_of
from .parts import capitalized, listed
from .text import plain, shortened

FURTHEST_ESTIMATE = 5  # times the load; a busy share says little about a load that is further off
NOT_MEASURED = "This run does not show how much more load the consumers could take. A capacity search measures that."

_STATUS_WORDS = {"fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}


def tried(recording: Recording | None, conclusions: Sequence[Conclusion], trial: Recording | None) -> dict[str, str]:
    """Returns what was run, by heading. `trial` is one of a search's runs, which stands in for a run of the test's."""
    searches = " ".join(filter(None, map(_search, conclusions)))
    blind = any(isinstance(each, Audit) and not each.witnessed for each in conclusions)
    if (shown := recording or trial) is None:
        return {"Load": searches or "No run was recorded."}
    queues = list(shown.queues.values())
    source = f"The load came from {parts.producer_of(queues[0]).name}." if queues[0].phases else ""
    load = [_load(queues) if recording else "", searches, source]
    services = listed(f"“{service.command or service.text}”" for service in parts.services_of(queues[0]))
    return {
        "Load": " ".join(filter(None, load)),
        "API": services and f"The test started {services}.",
        "Consumers": _who_ran(queues, varied=not recording and any(isinstance(c, Scaling) for c in conclusions)),
        "Witness": "None, so work that is acknowledged and not done does not show." if blind else _witnesses(queues),
        "Disruptions": _disruptions(recording) if recording else "",
    }


def tested_commit(origin: Origin) -> str:
    """Returns the commit and the state of its files. It is empty if no commit was recorded."""
    state = {True: ", with uncommitted changes", False: "", None: "; it is not known whether files were changed"}
    return origin.commit and f"{origin.commit[:12]}{state[origin.uncommitted]}"


def result(judged: Sequence[Verdict | Conclusion], status: str = "", error: str = "") -> str:
    """Returns the worst result, and on a second line a tally. `status` and `error` are of a test that raised."""
    worst, where = min(judged, key=lambda each: WORST_FIRST.index(each.status), default=None), ""
    statuses = [part.status for each in judged for part in _parts_of(each)]
    if error:
        line = error
    elif worst is None:
        return "No check was judged."
    elif worst.status == "pass" and len(statuses) > 1:
        return "Both checks passed." if len(statuses) == 2 else f"All {len(statuses)} checks passed."
    else:
        status, line = worst.status, worst.message if isinstance(worst, Verdict) else worst.rows()[0][1]
        where = " against the baseline" if isinstance(worst, Comparison) else ""
    first = shortened(plain(line).partition("\n")[0], 300)
    text = f"{_STATUS_WORDS.get(status, status).capitalize()}{where}: {first.rstrip('.')}."
    counts = Counter(statuses)
    tally = listed(f"{counts[each]} {_STATUS_WORDS[each]}" for each in WORST_FIRST if counts[each])
    return f"{text}\nChecks: {tally}." if len(statuses) > (0 if error else 1) else text


def _parts_of(judged: Verdict | Conclusion) -> Sequence[Verdict | Conclusion | Change]:
    """Each measure of a comparison counts as a check."""
    return judged.changes if isinstance(judged, Comparison) and judged.changes and not judged.renamed else [judged]


def headroom(recording: Recording | None, conclusions: Iterable[Conclusion], passed: bool) -> str:
    """What searches measured. Without one, an estimate from the busy share, if every stage has one."""
    if measured := [text for each in conclusions if (text := _capacity(each))]:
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


def _load(queues: Sequence[Recording]) -> str:
    fed = [queue for queue in queues if queue.curves.evidence.arrivals_known]
    later = listed(queue.setup.queue for queue in queues if not queue.curves.evidence.arrivals_known)
    history, noun = queues[0].history, parts.producer_of(queues[0]).noun
    if not fed:
        return f"The test watched {later} for {say.span(history.end)}."
    to = "to" if noun == "message" else "for"
    load = listed(f"{say.counted(parts.sent_to(queue), noun)} {to} {queue.setup.queue}" for queue in fed)
    seconds = min(under_load(history).end, history.end)
    preloaded = bool(history.setup.phases) and not any(p.messages and p.end for p in history.setup.phases)
    pace = "before the run began" if preloaded and parts.sent_to(fed[0]) else f"over {say.span(seconds)}"
    return f"The test sent {load} {pace}{_busiest_phase(fed)}." + (f" It also watched {later}." if later else "")


def _who_ran(queues: Sequence[Recording], varied: bool) -> str:
    sentences = []
    for queue in queues:
        if consumers := parts.consumers_of(queue):
            text = str(consumers) + (f", with {slots}" if (slots := parts.slots_in_words(queue)) else "")
            sentences.append(f"On {queue.setup.queue}: {text}." if len(queues) > 1 else f"{capitalized(text)}.")
    if varied and sentences:
        sentences.append("That was in one trial, as the search varied the count.")
    if deploys(queues[0].curves) and sentences:
        sentences.append("That describes the version before the deploy.")
    if proxies := listed(parts.proxies_of(queues[0])):
        sentences.append(f"The test put a proxy in front of {proxies}.")
    return " ".join(sentences)


def _witnesses(queues: Sequence[Recording]) -> str:
    found = {queue.setup.queue: witness for queue in queues if (witness := parts.witness_of(queue))}
    return " ".join(
        f"{capitalized(witness)} showed which messages{f' of {name}' if len(queues) > 1 else ''} were processed."
        for name, witness in found.items()
    )


def _disruptions(recording: Recording) -> str:
    kinds = Counter(
        fault.kind.replace("_", " ") + (f" ({fault.node})" if fault.node else "") for fault in recording.faults.values()
    )
    faults = listed(kind if count == 1 else f"{kind} {say.times(count)}" for kind, count in kinds.items())
    return faults and f"{capitalized(faults)}."


def _busiest_phase(fed: Sequence[Recording]) -> str:
    phases = [phase for phase in fed[0].phases if phase.messages and phase.end > phase.start]
    if len(fed) > 1 or not phases or fed[0].counts.unsent or fed[0].counts.shed:  # the plan is not what was sent
        return ""
    rate, name = max((phase.messages / (phase.end - phase.start), phase.name) for phase in phases)
    return f", averaging {say.rate(rate)}" + (f" in the busiest phase, “{name}”" if len(fed[0].phases) > 1 else "")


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
        return f"A search measured the capacity of {listed(map(str, conclusion.points))} consumers, in {trials}."
    queue = f" of {conclusion.queue}" if isinstance(conclusion, Capacity) and conclusion.queue else ""
    return f"A search measured the capacity{queue}, in {trials}."


def _capacity(found: Conclusion) -> str:
    if isinstance(found, Audit) and found.pace:
        times = math.floor(round(10 * found.pace / found.rate, 1)) / 10
        return f"With a backlog, the consumers finished about {say.rate(found.pace)}, {times:g} times the audit's rate."
    if isinstance(found, Scaling):
        count, best = max(found.points.items(), key=lambda item: item[1].rate)
        return f"With {say.counted(count, 'consumer')}: {_held(best, found.target)}"
    return capitalized(_held(found, found.needed)) if isinstance(found, Capacity) else ""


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
