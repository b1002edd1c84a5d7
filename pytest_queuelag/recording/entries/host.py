"""How busy the machine was, and the processes of a consumer that ended without being asked to."""

from .base import Tagged


class HostUsage(Tagged, frozen=True, kw_only=True):
    """The cores on which the run may execute. It is read together with the consumers' `Usage`, on Linux only."""

    at: float
    cores: int
    busy: float  # seconds for which any process ran on them, summed over the cores
    stolen: float = 0.0  # seconds for which a hypervisor gave them to other machines
    runnable: float = 0.0  # threads for each core that ran or were ready to, at this moment


class ProcessExit(Tagged, frozen=True, kw_only=True):
    """A copy of a program ended without being asked to, or a long-lived process that it had started did."""

    at: float
    consumer: int
    child: bool = False  # only its parent learns a child's exit code and signal
    code: int | None = None
    signal: str = ""  # such as SIGKILL
    out_of_memory: bool = False  # whether the kernel is known to have killed it for want of memory
    first_memory: int | None = None  # resident bytes at its first and its last reading
    last_memory: int | None = None
    error: str = ""  # the last line of the copy's log that names an exception
    first_error: str = ""  # the first such line, if it is another
