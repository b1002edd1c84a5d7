"""The child process that runs simulated workers, so that a busy test in pytest's process cannot slow them."""

import os

from ..runtime.processes.child import Parent
from .pool import Pool


def main() -> None:
    parent = Parent()
    pool = Pool(parent.job, parent.send)
    parent.listen(pool.handle)
    pool.run()
    os._exit(0)
