import subprocess
import sys

import psutil

from pytest_queuelag.waiting import wait_for

OWNER = """
import time
from pytest_queuelag.runtime.processes.program import ProcessProgram
program = ProcessProgram(["sh", "-c", "sleep 600 & echo $!; wait"], {}, None)
lines = program.output()
print(int(next(lines)), flush=True)
time.sleep(600)
"""


def test_a_command_ends_when_its_owner_is_killed():
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE) as owner:
        grandchild = psutil.Process(int(owner.stdout.readline()))
        assert grandchild.is_running()
        owner.kill()

    def gone():
        try:
            return grandchild.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_for("the command to end", gone, timeout=20)
