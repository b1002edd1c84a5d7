"""What the stack sampler costs a program, and how true its shares are. See docs/reference/performance.md."""

import json
import sys
from collections import Counter
from statistics import median, quantiles

import pytest

from pytest_queuelag.analysis.measures.time.stacks.stack import stacks_of
from pytest_queuelag.consumers.stacks.injected.queuelag_sampler.frames import FrameTable
from pytest_queuelag.consumers.stacks.injected.queuelag_sampler.sampler import Sampler
from pytest_queuelag.consumers.stacks.server import StackServer
from pytest_queuelag.recording.entries import Frames, Stacks
from pytest_queuelag.runtime.nodes.base import Interface
from pytest_queuelag.runtime.processes.program import ProcessProgram

from . import results
from .peers import mixed_work

ROUNDS = 40
ARGV = [sys.executable, mixed_work.__file__]


def run(kind, seconds):
    """The figures that the program prints, and the entries of its stacks."""
    entries = []
    server = StackServer(entries.append)
    injection = server.inject(1, Interface(), ARGV)
    program = ProcessProgram([*ARGV, kind, str(seconds)], injection.env, None, injection.python_path)
    try:
        return [float(word) for word in b"".join(program.output()).split()], entries
    finally:
        program.remove()
        server.stop()


@pytest.mark.parametrize("kind", ["computes", "mixes"])
def test_the_rate_of_a_program(kind):
    """The sampler goes on and off in one process, since two processes differ by more than it costs."""
    table, losses = FrameTable(), []

    def rate(sampled):
        sampler = Sampler(table, json.dumps, dict)
        if sampled:
            sampler.start()
        try:
            return mixed_work.work(kind, 0.25)[0]
        finally:
            sampler.stop()

    for round_ in range(ROUNDS):
        rates = {sampled: rate(sampled) for sampled in ((True, False), (False, True))[round_ % 2]}
        losses.append(round(1 - rates[True] / rates[False], 4))
    results.record(f"sampler_rate_loss[{kind}]", median(losses), quartiles=quantiles(losses), rounds=ROUNDS)


def test_an_idle_program():
    results.record("sampler_idle_cores", run("idles", 4)[0][1])


def test_the_shares_of_a_known_mix():
    (_, others, *true), entries = run("mixes", 10)
    stacks, seconds = stacks_of(entry for entry in entries if isinstance(entry, Frames)), Counter()
    for row in (row for entry in entries if isinstance(entry, Stacks) for row in entry.times):
        seconds[stacks[row.frame].line.function] += row.seconds
    sampled = [round(seconds[name] / seconds.total(), 3) for name in ("compute", "sleep", "talk")]
    error = max(abs(one - other) for one, other in zip(true, sampled, strict=True))
    results.record("sampler_share_error", error, true=true, sampled=sampled, sampler_cores=others)
