"""A recording that is written while its run goes on, so that a crash leaves what there was."""

import gzip
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from .causes import EventKind
from .entries import End, Entry, Event, Ledger, Sent, Worked
from .feed import Feed
from .packed import packed


class Spool:
    """Appends a run's new entries to its file. A line is a queue's index and an entry, and a write a gzip member."""

    def __init__(self, path: Path, signature: object, feeds: Sequence[Feed]) -> None:
        self._path = path
        self._signature = signature
        self._feeds = feeds
        self._written: list[int] = []
        self._failed = False

    def write(self) -> None:
        """Appends what is new. After a failure it writes no more, and saving the run at its end says what is wrong."""
        lines: list[object] = []
        if first := not self._written:
            lines = [self._signature, *enumerate(feed.setup for feed in self._feeds)]
            self._written = [0] * len(self._feeds)
        for index, feed in enumerate(self._feeds):
            new = feed.since(self._written[index])
            lines += [(index, entry) for entry in new]
            self._written[index] += len(new)
        if not self._failed:
            try:
                with self._path.open("xb" if first else "ab") as file:
                    file.write(gzip.compress(msgspec.json.Encoder().encode_lines(lines), compresslevel=1))
            except OSError:
                self._failed = True


def salvage(lines: Iterable[bytes]) -> list[list[Entry]]:
    """The entries of each queue, closed as those of an interrupted run are."""
    queues: dict[int, list[Entry]] = {}
    with suppress(EOFError, zlib.error, gzip.BadGzipFile):  # the last write may be torn
        for index, entry in map(msgspec.json.Decoder(tuple[int, Entry]).decode, lines):
            queues.setdefault(index, []).append(packed(entry))
    return [as_unfinished(entries, "the run never ended in order") for entries in queues.values()]


def as_unfinished(entries: Sequence[Entry], reason: str) -> list[Entry]:
    """Marks a queue's entries as interrupted, so that no check passes, and adds any missing ledger and end."""
    latest = {type(entry): entry for entry in entries}
    end = latest.get(End) or End(at=max(getattr(entry, "at", 0.0) for entry in entries))
    assert isinstance(end, End)
    return [
        *(entry for entry in entries if not isinstance(entry, Ledger | End)),
        Event(at=end.at, kind=EventKind.INTERRUPTED.value, detail=reason),
        latest.get(Ledger) or _ledger_of(latest.get(Sent), latest.get(Worked)),
        end,
    ]


def _ledger_of(sent: Entry | None, worked: Entry | None) -> Ledger:
    """A ledger from the last running totals, which show no message's fate."""
    sent = sent if isinstance(sent, Sent) else Sent(at=0, due=0, sent=0, confirmed=0)
    return Ledger(
        confirmed=sent.confirmed,
        rejected=sent.rejected,
        unknown=sent.unknown,
        shed=sent.shed,
        processed=worked.processed if isinstance(worked, Worked) else 0,
        unfinished=sent.confirmed,
        anonymous=True,
    )
