"""Names the lines, calls and tasks in which the consumers work or wait. Each sentence here begins with a space."""

from dataclasses import replace

from ...recording.causes import Remedy
from ...recording.entries import DependencyCalls, LoggedErrors, ProcessExit, SlotTraffic, Stacks
from .. import wording as say
from ..measures.curves import Curves
from ..measures.messages.rates import finish_rate
from ..measures.time.account import time_account
from ..measures.time.calls import calls_of, span_errors
from ..measures.time.dependencies import (
    Dependency,
    calls_in_words,
    dependencies_of,
    statement_in_words,
    unanswered_in_words,
)
from ..measures.time.handlers import outside_handlers
from ..measures.time.pace import BUSY
from ..measures.time.profile import (
    WORTH_NAMING,
    ProfileLine,
    handlers_at_once,
    profile_of,
    waiting_at,
    where_the_time_goes,
)
from ..measures.time.slots import slots_at
from ..measures.time.stacks.stays import share_in
from ..measures.time.standstill import LONGEST_STANDSTILL
from ..measures.time.tasks import job_slots, time_by_task
from ..windows import Window, under_load, whole_run
from .finding import Finding
from .remedies import remedy_for

# The findings that a handler's standing still can explain, and those that its long work can.
_OF_WAITING = ("consumers_hung", "ack_leak", "partition_stuck", "consumers_gone")
_OF_WORK = (
    *("connection_drops", "rebalance_loop", "redelivery_storm", "jobs_stalled", "work_repeated"),
    *("consumer_slowing", "downstream_limit", "hot_partition", "slow_outliers", "transient_burst"),
)
# Those that an error in the log can explain.
_OF_ERRORS = (
    *_OF_WAITING,
    *("consumers_detached", "no_consumers", "connection_drops", "rebalance_loop", "no_commits"),
    *("poison_loop", "work_repeated", "jobs_failing", "attempts_failing", "slow_outliers"),
    *("messages_dropped", "messages_repeated", "lost_at_shutdown"),
)


def with_its_place(curves: Curves, finding: Finding) -> Finding:
    """Adds to a finding where the handlers were and what they logged, if that bears on it."""
    place, end = "", curves.history.end
    if finding.code in _OF_WAITING and "exits" not in finding.numbers:
        start = float(finding.numbers.get("since") or max(0.0, end - LONGEST_STANDSTILL))
        window = Window(start, min(end, start + float(finding.numbers.get("seconds") or LONGEST_STANDSTILL)))
        place = where_it_waits(curves, window)
        if not place and finding.code == "consumers_hung" and (line := _back_in_the_client(curves, window)):
            place = f" No handler is running: the program is in {line.place_and_call}, asking for more."
            remedy = "It keeps or has forgotten them. Finish a partial batch on a timer, and acknowledge on every path."
            if any(slot.attached and slot.yet_to_fetch for slot in slots_at(curves, window.end)):
                place += " A member has fetched nothing since it was given its partitions."
                remedy = remedy_for(curves.setup, Remedy.NEVER_FETCHES)
            finding = replace(finding, remedy=remedy)
    elif finding.code in _OF_WORK:
        window = (
            under_load(curves.history).later_half if finding.code == "consumer_slowing" else whole_run(curves.history)
        )
        at_once = handlers_at_once(curves, window)
        place = where_it_works(curves, window) if at_once is None or at_once >= WORTH_NAMING else ""
    if finding.code in ("consumers_hung", "under_capacity") and curves.programs and not _sees_inside(curves):
        finding = replace(finding, remedy=f"{finding.remedy} To see the call, give traces=True or a proxy().")
    logged = _logged_error(curves) if finding.code in _OF_ERRORS and not finding.numbers.get("error") else ""
    return replace(finding, cause=finding.cause + place + logged)


def _back_in_the_client(curves: Curves, window: Window) -> ProfileLine | None:
    """The line on which a program asks for messages, if it was there and in no handler throughout a window."""
    asking = (s for s in curves.activity.stays if s.stack.own and s.stack.receives and share_in(s.entry, window))
    places = {(stay.stack.line.file, stay.stack.line.line) for stay in asking}
    lines = [line for line in outside_handlers(curves, window)[:1] if (line.file, line.line) in places]
    return lines[0] if lines and (handlers_at_once(curves, window) or 0) < WORTH_NAMING else None


def _sees_inside(curves: Curves) -> bool:
    run = whole_run(curves.history)
    return bool(curves.activity.entries or dependencies_of(curves, run) or not curves.history.all(SlotTraffic))


def _logged_error(curves: Curves) -> str:
    """Quotes the most frequent error of the spans, or else in the logs of copies that did not exit by themselves."""
    for text, count in span_errors(curves)[:1]:
        return f' {say.counted(count, "span")} ended with "{text}".'
    exited = {end.consumer for end in curves.history.all(ProcessExit) if not end.child}
    logs = [log for log in curves.history.all(LoggedErrors) if log.consumer not in exited]
    if not (errors := [(error, log.consumer) for log in logs for error in log.errors]):
        return ""
    error, consumer = max(errors, key=lambda pair: pair[0].count)
    times = "once" if error.count == 1 else f"{error.count:,} times"
    return f' Consumer {consumer} logged {times}: "{error.text}".'


def where_it_works(curves: Curves, window: Window, consumer: int | None = None) -> str:
    """Names what takes most of the handlers' time in a window: lines, a dependency, a traced call and a task."""
    sentences = []
    if lines := profile_of(curves, window, consumer):
        sentences.append(where_the_time_goes(lines))
    if (found := costly_dependency(curves, window)) and not found[0].traced:
        sentences += filter(None, [f"It makes {calls_in_words(*found)}", statement_in_words(found[0])])
    if limit := dependency_at_its_limit(curves, window):
        name, most = limit
        sentences.append(
            f"Nearly all the time, just {say.counted(most, 'call')} to {name} {'was' if most == 1 else 'were'} "
            "under way, so the other handlers wait for a lock or a pool in front of it"
        )
    if (calls := calls_of(curves, window)) and (call := calls[0]).share >= WORTH_NAMING:
        count = say.counted(round(call.calls_per_message, 1), "call")
        sentences.append(f"Its spans show {count} of {call.name} for each message, {call.share:.0%} of its time")
    if len(tasks := time_by_task(curves, window)) > 1:
        task = tasks[0]
        sentences.append(
            f"The task {task.name} takes {task.share:.0%} of the workers' time, {say.span(task.mean)} each"
        )
    return "".join(f" {sentence}." for sentence in sentences)


def where_it_waits(curves: Curves, window: Window) -> str:
    """Names where handlers stood through a window: their lines, any call without an answer, and the oldest job."""
    sentences = []
    lines = waiting_at(curves, window)
    # While messages are finished, a handler that is merely always busy is one of those that go on.
    if (finish_rate(curves, window.later_half) or 0) * window.later_half.duration >= 1:
        lines = [
            line for line in lines if line.on_cpu > 0.5 or (line.in_waits > 0.5 and line.waits <= 2 * line.at_once)
        ]
    if places := [f"{'runs' if line.on_cpu > 0.5 else 'waits'} in {line.place_and_call}" for line in lines[:3]]:
        sentences.append(f"A handler {', and another '.join(places)}")
    dependencies = dependencies_of(curves, window.later_half)
    sentences += [unanswered_in_words(d) for d in dependencies if d.unanswered and d.longest_wait > window.duration / 4]
    unseen = not sentences and not dependencies and not curves.history.all(Stacks)  # stacks would show such a wait
    if unseen and (called := dependencies_of(curves, Window(0, window.start))):
        sentences.append(
            f"No call to {called[0].name} is open, so they may wait for a connection from a pool, or a lock"
        )
    if (pool := job_slots(curves)) and pool.oldest_task[-1] and pool.oldest[-1] > window.duration / 2:
        sentences.append(f"A job of {pool.oldest_task[-1]} has run for {say.span(pool.oldest[-1])}")
    return "".join(f" {sentence}." for sentence in sentences)


def dependency_at_its_limit(curves: Curves, window: Window) -> tuple[str, int] | None:
    """A dependency that nearly always had the same number of calls open, for at least twice as many handlers."""
    for dependency in dependencies_of(curves, window):
        reports = (each for each in curves.history.all(DependencyCalls) if window.start <= each.at <= window.end)
        most = max([1, *(each.unanswered for each in reports if each.name == dependency.name)])
        if 2 * most <= _at_work(curves, window) and BUSY <= dependency.seconds / (most * window.duration) <= 1 / BUSY:
            return dependency.name, most
    return None


def _at_work(curves: Curves, window: Window) -> float:
    """How many messages were being worked on at once."""
    split = time_account(curves).split(window)
    return handlers_at_once(curves, window) or split.slots * (1 - split.starved - split.detached)


def costly_dependency(curves: Curves, window: Window) -> tuple[Dependency, float] | None:
    """The dependency that takes most of a message's time, with that time, if it takes a good part of it."""
    if not (dependencies := dependencies_of(curves, window)) or not (rate := finish_rate(curves, window)):
        return None
    top, seconds = dependencies[0], _at_work(curves, window) / rate
    return (top, seconds) if (top.seconds_per_message or 0) >= WORTH_NAMING * seconds else None
