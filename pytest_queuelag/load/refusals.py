"""The `on_refusal=` of a run: what the producer does when the broker refuses a message or the backlog grows."""

from dataclasses import dataclass

from .. import arguments
from ..arguments import Duration


@dataclass(frozen=True)
class RefusalPolicy:
    attempts: int = 1
    backoff: float = 0.1
    max_backoff: float = 2.0
    throttle_above: int | None = None
    shed_below: int | None = None
    shed_above: int | None = None

    @property
    def needs_backlog(self) -> bool:
        return self.throttle_above is not None or self.shed_above is not None

    def pause(self, attempt: int) -> float:
        """Returns the seconds to wait after the given attempt has failed. Attempts count from 1."""
        return min(self.max_backoff, self.backoff * 2.0 ** min(attempt - 1, 64))


def give_up() -> RefusalPolicy:
    """A refused message is counted as rejected."""
    return RefusalPolicy()


def retry(attempts: int = 10, *, backoff: Duration = "100ms", max_backoff: Duration = "2s") -> RefusalPolicy:
    """A refused message is sent again, after a pause that doubles each time."""
    return RefusalPolicy(
        attempts=arguments.whole("attempts", attempts, low=1),
        backoff=arguments.seconds("backoff", backoff),
        max_backoff=arguments.seconds("max_backoff", max_backoff),
    )


def throttle(above: int) -> RefusalPolicy:
    """Messages wait in the producer while sending them would take the backlog over `above` messages."""
    return RefusalPolicy(throttle_above=arguments.whole("above", above, low=1))


def shed(below_priority: int, *, above: int | None = None) -> RefusalPolicy:
    """Under pressure, messages of a lower priority are not sent, and the others are retried.

    Pressure is a refusal within the last second, or a backlog of more than `above`.
    """
    return RefusalPolicy(
        attempts=10,
        shed_below=arguments.whole("below_priority", below_priority, low=1, high=255),
        shed_above=None if above is None else arguments.whole("above", above),
    )
