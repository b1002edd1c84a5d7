"""The sampler inside a program. SAMPLED_PYTHON names another Python to try it on."""

import os
import signal
import sys
import textwrap
from collections import Counter
from contextlib import contextmanager

import pytest

from pytest_queuelag.analysis.measures.time.stacks.stack import stacks_of
from pytest_queuelag.consumers.stacks.server import StackServer
from pytest_queuelag.recording.entries import Frames, NotSampled, Stacks
from pytest_queuelag.runtime.nodes.base import Interface
from pytest_queuelag.runtime.processes.program import ProcessProgram
from pytest_queuelag.waiting import wait_for

PYTHON = os.environ.get("SAMPLED_PYTHON", sys.executable)


class Sampled:
    def __init__(self):
        self.entries, self.written = [], None

    def rows(self):
        entries = list(self.entries)
        stacks = stacks_of(entry for entry in entries if isinstance(entry, Frames))
        return [(e, row, stacks[row.frame]) for e in entries if isinstance(e, Stacks) for row in e.times]

    def calls(self):
        return {(stack.line.function, stack.call) for _, _, stack in self.rows() if stack.own}

    def await_calls(self, *calls):
        wait_for(f"{calls}", lambda: self.calls() >= set(calls), timeout=30)

    def output(self):
        self.written = self.written if self.written is not None else b"".join(self.program.output()).decode()
        return self.written


@pytest.fixture
def sample(tmp_path):
    @contextmanager
    def running(source, argv=(PYTHON, "worker.py"), **env):
        (tmp_path / "worker.py").write_text(textwrap.dedent(source))
        seen = Sampled()
        server = StackServer(seen.entries.append)
        injection = server.inject(1, Interface(), argv)
        seen.program = ProcessProgram(argv, env | injection.env, tmp_path, injection.python_path)
        try:
            yield seen
        finally:
            seen.program.remove()
            seen.output()
            server.stop()

    return running


def test_it_names_the_call_of_each_thread_and_task_and_records_no_value(sample):
    source = """
        import asyncio, queue, threading, time

        lock, jobs = threading.Lock(), queue.Queue()
        def sleeps(password="hunter2"):
            time.sleep(600 if password != "s3cret" else len(password.strip()))
        def takes():
            jobs.get()
        def locks():
            with lock:
                pass
        async def store():
            await asyncio.sleep(600)
        async def main():
            await asyncio.gather(store(), store(), store())

        lock.acquire()
        for target in (sleeps, takes, locks):
            threading.Thread(target=target).start()
        asyncio.run(main())
    """
    with sample(source) as seen:
        seen.await_calls(("sleeps", "time.sleep"), ("locks", "lock.__enter__"), ("store", "asyncio.sleep"))
        seen.await_calls(("main", "asyncio.gather"))
        wait_for("the queue", lambda: any(stack.takes_from_queue for _, _, stack in seen.rows()), timeout=30)
    stores = [(row, stack) for _, row, stack in seen.rows() if stack.line.function == "store"]
    waiting = [(row, stack) for row, stack in stores if stack.call == "asyncio.sleep"]  # a new task is at its `def`
    assert {(row.thread, stack.line.file, stack.line.line) for row, stack in waiting} == {(0, "worker.py", 13)}
    assert sum(row.begun for row, _ in stores) <= 3
    assert "hunter2" not in repr(seen.entries)
    assert "s3cret" not in repr(seen.entries)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_it_follows_a_pool_s_processes_through_a_shell(sample, method):
    source = f"""
        import multiprocessing, time
        def work(n):
            time.sleep(600)
        if __name__ == "__main__":
            multiprocessing.get_context("{method}").Pool(2).map(work, [1, 2], 1)
    """

    def at_work():
        return {e.process: stack for e, _, stack in seen.rows() if stack.line.function == "work"}

    with sample(source, ["sh", "-c", f"{PYTHON} -m worker"]) as seen:
        wait_for("both processes", lambda: len(at_work()) == 2, timeout=30)
    assert all(stack.dispatched and len(stack.own) == 1 for stack in at_work().values())


def test_a_short_computation_is_not_counted_at_the_wait_that_follows_it(sample):
    source = """
        import time
        def price():
            for n in range(20_000):
                n * n
        while True:
            price()
            time.sleep(0.0005)
    """

    def seconds():
        found = Counter()
        for _, row, stack in seen.rows():
            found[stack.line.function] += row.seconds
        return found

    with sample(source) as seen:
        wait_for("samples in the computation", lambda: seconds()["price"] > 0.2, timeout=30)
    assert any(row.cpu for _, row, stack in seen.rows() if stack.line.function == "price")


def test_the_program_keeps_its_sitecustomize_its_signals_its_descriptors_and_its_exit_code(sample, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MINE = 7")
    source = """
        import os, signal, sitecustomize, sys, threading, warnings
        warnings.simplefilter("error")
        if not os.fork():
            os._exit(0)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        def first():
            signal.sigwait([signal.SIGTERM])
        def second():
            signal.sigwait([signal.SIGTERM])
        first()
        os.closerange(3, 100)
        files = [os.open("mine", os.O_WRONLY | os.O_CREAT) for _ in range(5)]
        second()
        print(sitecustomize.MINE, threading.active_count(), os.path.getsize("mine"))
        sys.exit(3)
    """
    with sample(source, PYTHONPATH=str(tmp_path / "site")) as seen:
        for function in ("first", "second"):
            seen.await_calls((function, "signal.sigwait"))
            seen.program.terminate()
        assert seen.output() == "7 1 0\n"
        wait_for("the exit", lambda: seen.program.exit_code() is not None, timeout=30)
        assert seen.program.exit_code() == 3


def test_it_survives_a_launcher_that_puts_its_own_sitecustomize_first(sample, tmp_path):
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent" / "sitecustomize.py").write_text("AGENT = True")
    launcher = (
        "import os, sys; os.environ['PYTHONPATH'] = 'agent:' + os.environ['PYTHONPATH'];"
        "os.execl(sys.executable, sys.executable, 'worker.py')"
    )
    source = "import time\nfrom sitecustomize import AGENT\ndef work(): time.sleep(600)\nwork()"
    with sample(source, [PYTHON, "-c", launcher]) as seen:
        seen.await_calls(("work", "time.sleep"))


def test_a_gevent_program_runs_and_is_sampled(sample):
    source = """
        from gevent import monkey; monkey.patch_all()
        import gevent, time
        def spin():
            time.sleep(0.01)
            while True: pass
        gevent.spawn(spin).join()
    """
    with sample(source, [sys.executable, "worker.py"]) as seen:
        seen.await_calls(("spin", ""))
        seen.program.terminate()
        assert seen.output() == ""
        assert wait_for("the exit", seen.program.exit_code, timeout=30) == -signal.SIGTERM


@pytest.mark.parametrize("named", ["by an option", "by its metadata"])
def test_an_installed_app_is_the_user_s_own_and_its_libraries_are_not(sample, tmp_path, named):
    (packages := tmp_path / "site-packages" / "shop-1.dist-info").mkdir(parents=True)
    (packages.parent / "shop.py").write_text("import orm\ndef store(): orm.query()\nstore()")
    (packages.parent / "orm.py").write_text("import time\ndef query(): time.sleep(600)")
    for name in ("direct_url.json", "INSTALLER", "RECORD") if named == "by its metadata" else ():
        (packages / name).write_text("shop.py,,")
    argv = [PYTHON, "-m", "shop", *(["-A", "shop"] if named == "by an option" else [])]
    with sample("", argv, PYTHONPATH=str(packages.parent)) as seen:
        seen.await_calls(("store", "orm.query"))


@pytest.mark.parametrize(("argv", "reasons"), [([PYTHON, "-E", "worker.py"], 1), (["true"], 0)])
def test_only_a_python_program_is_said_to_lack_stacks(sample, argv, reasons):
    with sample("", argv) as seen:
        assert seen.output() == ""
    assert [type(entry) for entry in seen.entries] == [NotSampled] * reasons


def test_each_await_of_a_task_is_a_wait_of_its_own_and_a_blocking_call_stands_still(sample):
    source = """
        import asyncio, time

        async def store():
            await asyncio.sleep(0.05)
        async def main():
            for _ in range(30):
                await store()
            time.sleep(600)

        asyncio.run(main())
    """
    with sample(source) as seen:
        wait_for(
            "a blocked loop", lambda: any(row.still for _, row, s in seen.rows() if s.call == "time.sleep"), timeout=30
        )
    awaits = [row for _, row, stack in seen.rows() if stack.call == "asyncio.sleep"]
    assert 5 <= sum(row.waits for row in awaits) <= 30  # a slow machine's sampler misses some
    assert not any(row.still for row in awaits)
