"""The readings of a program's processes, and of their end."""

import os
import signal
import socket
import sys
from contextlib import ExitStack

import pytest

from pytest_queuelag import Command, checks, steady
from pytest_queuelag.consumers.usage import CopyUsage
from pytest_queuelag.recording.entries import ProcessExit
from pytest_queuelag.runtime.processes.program import ProcessProgram
from pytest_queuelag.runtime.processes.scheduler import read_cores
from pytest_queuelag.waiting import wait_for
from tests.support.judging import fails, only
from tests.support.tcp import LOOPBACK


@pytest.fixture
def start():
    """Starts Python code, and returns once that has printed something."""
    with ExitStack() as stack:

        def started(code):
            program = ProcessProgram([sys.executable, "-S", "-c", f"import os, socket, time\n{code}"], {}, None)
            stack.callback(program.remove)
            stack.callback((output := program.output()).close)
            next(output)
            return program

        yield started


def test_a_program_that_holds_no_connection_to_the_broker_is_a_client(start):
    with socket.create_server((LOOPBACK, 0)) as server:
        port = server.getsockname()[1]
        program = start(f"kept = socket.create_connection(('{LOOPBACK}', {port})); print(); time.sleep(60)")
        seen = [CopyUsage(1, program, ports).read()[0].connected for ports in ([port], [port + 1], [])]
    assert seen == [True, False, True]


def test_processes_that_share_a_core_wait_for_it(start):
    program = start("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\nif os.fork(): print()\nwhile True: pass")
    copy, before = CopyUsage(1, program, ()), read_cores()
    usage = wait_for("some CPU time", lambda: (now := copy.read()[0]).cpu > 0.2 and now, timeout=60)
    assert 0 < usage.waited_most < usage.waited
    assert read_cores().busy > before.busy


def test_children_that_start_after_the_first_reading_are_found(start, tmp_path):
    program = start(
        f"print()\nwhile not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.02)\n"
        "os.fork() or os.fork()\ntime.sleep(60)"
    )
    assert len(program.processes()) == 1
    (tmp_path / "go").touch()
    root, child, grandchild = wait_for("both", lambda: len(now := program.processes()) == 3 and now, timeout=30)
    assert (child.ppid(), grandchild.ppid()) == (root.pid, child.pid)


def test_the_end_of_a_child_and_of_the_copy_is_recorded_with_their_memory(start):
    program = start(
        "s = socket.create_server(('127.0.0.1', 0)); c = socket.create_connection(s.getsockname())\n"
        "if os.fork(): os.wait()\nelse: kept = b'.' * 2**26; print()\ntime.sleep(60)"
    )
    copy = CopyUsage(3, program, ())
    assert [len(copy.read()) for _ in range(2)] == [1, 1]
    root, child = program.processes()
    child.kill()
    (gone,) = wait_for("the child's end", lambda: copy.read()[1:], timeout=30)
    assert (gone.consumer, gone.child, gone.signal) == (3, True, "")
    assert gone.first_memory > 2**26

    os.kill(root.pid, signal.SIGKILL)
    end = copy.exit(wait_for("the exit", program.exit_code, timeout=30), "")
    assert (end.child, end.code, end.signal) == (False, None, "SIGKILL")
    assert end.first_memory > 2**26 > end.last_memory
    assert [(copy.exit(code, "").code, copy.exit(code, "").signal) for code in (0, 1, 139)] == [
        (0, ""),
        (1, ""),
        (139, "SIGSEGV"),
    ]


def test_the_exit_of_the_last_consumer_has_a_finding(memory_broker, queuelag, tmp_path):
    code = "import os, time; print('up')\nwhile not os.path.exists('go'): time.sleep(0.02)\n{}['price']"
    with queuelag.start(
        memory_broker.queue("orders"),
        steady(5, "0.6s"),
        Command([sys.executable, "-c", code], ready="up", cwd=tmp_path),
    ) as live:
        (tmp_path / "go").touch()
    fails(live.recording, checks.lag_bounded())
    assert only(live.recording, "consumers_gone").numbers["code"] == 1
    assert [end.error for end in live.recording.history.all(ProcessExit)] == ["KeyError: 'price'"]
