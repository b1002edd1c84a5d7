"""A recording of a Python consumer with slots, stacks and spans, written out as the harness would record it."""

import random

import numpy as np

from pytest_queuelag import steady
from pytest_queuelag.load.schedule import Schedule
from pytest_queuelag.recording.entries import ConsumerSetup, Facts, Setup
from pytest_queuelag.recording.id_sets import IdSet
from pytest_queuelag.run.accounting.spans import SpanLedger
from pytest_queuelag.run.accounting.timings import TimingBook
from pytest_queuelag.run.sampling.stack_log import StackLog
from pytest_queuelag.traces.job import Attempt, Sender
from tests.support import stacks
from tests.support.histories import changed, plus
from tests.support.slots import Does, with_slots

THREADS, PACE = 4, 10  # of each copy, and the messages that each thread finishes in a second
LINES, DEPTH, SEEN_IN_A_REPORT = 300, 30, 4


def profiled_run(copies, seconds):
    """The copies get a tenth more than they finish, so that the checks fail and all the findings are looked for."""
    rate = round(1.1 * copies * THREADS * PACE)
    run = with_slots(*[[Does(finishes=PACE)] * THREADS] * copies, rate=rate, seconds=seconds)
    run = changed(run, Setup, consumers=ConsumerSetup(kind="command", count=copies, observed=True, traced=True))
    schedule = Schedule(steady(rate, seconds))
    return plus(run, *_stacks(copies, schedule), *_spans(copies, schedule))


def _stacks(copies, schedule):
    """Each handler is in one of 300 lines, below which a library is 30 frames deep."""
    chance, log = random.Random(0), StackLog(schedule)
    loop = (*stacks.THREAD, stacks.own("consume", 10, "handle", in_loop=True))
    resting = (*stacks.THREAD, stacks.own("consume", 9, "consumer.poll", in_loop=True))
    library = [stacks.library(f"orm/layer_{n}.py", "call", f"Layer{n}.call") for n in range(DEPTH)]
    lines = [(*loop, stacks.own(f"step_{n // 10}", 100 + n, "query"), *library) for n in range(LINES)]
    every_stack = [(1, stack, 1) for stack in (resting, *lines)]
    frames, first = stacks.sampled(lambda _: every_stack, stacks.SLICE, since=0)
    at_rest, *at_work = (row._replace(waits=1) for row in first.times)
    share = stacks.SLICE / SEEN_IN_A_REPORT
    yield frames
    for step in range(-2, round(schedule.duration / stacks.SLICE)):
        for copy in range(1, copies + 1):
            rows = [
                row._replace(thread=thread, seconds=share if step >= 0 else stacks.SLICE)
                for thread in range(1, THREADS + 1)
                for row in (chance.sample(at_work, SEEN_IN_A_REPORT) if step >= 0 else [at_rest])
            ]
            at = max(0.0, (step + 1) * stacks.SLICE)
            yield from log.add(stacks.Stacks(at=at, seconds=stacks.SLICE, consumer=copy, times=tuple(rows)))
    yield from log.rest()


def _spans(copies, schedule):
    """Each handler makes calls of 20 names."""
    ledger, timings, slots = SpanLedger(schedule, 0.2, 0.0), TimingBook(schedule), copies * THREADS
    calls = {f"SELECT table_{chr(97 + n)}": [1, 0.004, 0] for n in range(20)}
    finished = round(slots * PACE * schedule.duration)
    for id, start in enumerate((np.arange(finished) // slots / PACE).tolist()):
        ledger.add(Attempt(Sender(0, 1 + id % copies), "client", (id,), start, start + 1 / PACE, False, calls, []))
    ledger.spans, confirmed = 21 * finished, IdSet.span(0, schedule.total)
    yield from ledger.close(0.0, schedule.duration, timings, confirmed, str)
    yield from timings.drain()
    yield Facts(ids={"confirmed": confirmed.encoded()})
