"""The load generator's process: a locust runner with one ScheduledUser.

That user is alone, so it has no other to yield to. locust is told not to patch the process, because a wait through
gevent takes more CPU than a plain one.
"""

import os
import traceback

os.environ["LOCUST_SKIP_MONKEY_PATCH"] = "1"

import locust.env

from ...passwords import masked_error
from ...runtime.processes.child import Parent
from ..pacer import Pacer
from . import internals
from .users import ScheduledUser


def main() -> None:
    parent = Parent()

    class Publisher(ScheduledUser):
        pacer = Pacer(parent.job, parent.send)

    def die(exception: BaseException, **_: object) -> None:
        """Exits on an error in the task, which locust would only log before running the task again."""
        traceback.print_exception(masked_error(exception))
        os._exit(1)

    parent.listen(Publisher.pacer.commands.append)
    environment = locust.env.Environment(user_classes=[Publisher])
    environment.events.user_error.add_listener(die)  # type: ignore[no-untyped-call]
    runner = environment.create_local_runner()
    runner.start(user_count=1, spawn_rate=1)
    internals.await_users(runner)
    os._exit(0)
