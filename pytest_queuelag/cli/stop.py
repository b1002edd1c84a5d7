"""`queuelag stop`."""

from ..errors import UsageError


def command() -> None:
    """Remove the clusters that --queuelag-keep has left running."""
    from ..runtime.processes.state_dir import KEPT, StateDir

    state_dir = StateDir(KEPT)
    try:
        with state_dir.locked():
            if state_dir.owned:
                raise UsageError("a pytest run is using the kept clusters: let it end first")
            state_dir.remove()
    except FileNotFoundError:
        print("no cluster is being kept")
    else:
        print("the kept clusters are gone")
