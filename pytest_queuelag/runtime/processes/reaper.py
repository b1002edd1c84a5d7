"""The daemon that removes a StateDir, and all that runs from it, once its owners have exited."""

import sys
import time
from contextlib import suppress

from ...errors import BrokerError
from .state_dir import StateDir

INTERVAL = 1.0
ATTEMPTS = 20


def main(state_dir: StateDir) -> None:
    owned_at, failures = time.time(), 0  # by the wall clock, which goes on while a laptop sleeps
    with suppress(FileNotFoundError):  # an owner has removed it already
        while failures < ATTEMPTS:
            time.sleep(INTERVAL)
            try:
                with state_dir.locked():
                    if state_dir.owned:
                        owned_at = time.time()
                    elif time.time() - owned_at >= state_dir.linger:
                        state_dir.remove()
                        return
            except BrokerError as error:
                print(error, flush=True)
                failures += 1


if __name__ == "__main__":
    main(StateDir(sys.argv[1]))
