"""A status line under pytest's own output, for runs that take a while."""

from typing import TextIO

from ..recording.entries import Sample, Sent

QUIET_START = 3.0  # a run that is over sooner shows nothing

# Make sure that there is a line below, remember the cursor, and go there with wrapping off; then back again.
_BELOW = "\x1bD\x1bM\x1b7\r\x1bD\x1b[2K\x1b[?7l"
_BACK = "\x1b[?7h\x1b8"


class StatusLine:
    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal
        self._shown = False
        self.activity = ""  # of which the run is a part. Its load then has no planned end

    def show(self, duration: float, sample: Sample, sent: Sent | None) -> None:
        if sample.at < QUIET_START and not self.activity:
            return
        stage = (
            f"{sample.at:.0f} of {duration:.0f} s"
            if sample.at <= duration
            else f"draining for {sample.at - duration:.0f} s"
        )
        stage = f"{self.activity}, {sample.at:.0f} s" if self.activity else stage
        backlog = "unknown" if sample.total is None else f"{sample.total:,}"
        confirmed = f"{sent.confirmed:,} of {sent.due:,} confirmed" if sent else "starting"
        self._write(f"queuelag: {stage}, {confirmed}, backlog {backlog}")
        self._shown = True

    def clear(self) -> None:
        if self._shown:
            self._write("")
            self._shown = False

    def _write(self, text: str) -> None:
        self._terminal.write(_BELOW + text + _BACK)
        self._terminal.flush()
