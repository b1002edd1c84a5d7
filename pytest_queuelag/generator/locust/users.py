"""The locust user that publishes a schedule. Importing this module lets locust patch the process."""

from typing import ClassVar

from locust import User, task
from locust.exception import StopUser

from ..pacer import Pacer


class ScheduledUser(User):
    """One open-loop publisher. locust's own wait times are closed-loop: a slow broker would lower the load."""

    abstract = True
    pacer: ClassVar[Pacer]

    @task
    def publish(self) -> None:
        self.pacer.run()
        raise StopUser
