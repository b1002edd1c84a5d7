"""What a test's proxies saw of the consumers' calls to their dependencies, and how the proxies themselves fared."""

from .base import Tagged


class DependencyCalls(Tagged, frozen=True, kw_only=True):
    """One stage's calls through a proxy since the load began. There is a new entry only when something has changed."""

    at: float = 0.0
    name: str
    shared: bool = False  # these totals are of connections that may have been another stage's, which has them too
    calls: int = 0  # round trips: the client's bytes, followed by the server's
    seconds: float = 0.0  # from each request to the last byte of its answer
    connections: int = 0  # that were opened
    connecting: float = 0.0  # seconds that this took, up to any greeting of the server
    # Since the previous entry, the round trips and seconds of the few SQL statements that took most time:
    statements: dict[str, tuple[int, float]] = {}
    # At this moment:
    unanswered: int = 0  # requests
    longest_wait: float = 0.0  # the age of the oldest of those


class ProxyUsage(Tagged, frozen=True, kw_only=True):
    """A report of a proxy itself. The fields are as in `Relayed`."""

    at: float
    name: str
    cpu: float
    waited: float = 0.0
    stood_still: float = 0.0
