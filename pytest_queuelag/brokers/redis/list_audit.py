"""Works out what became of the elements of a queue's lists between two readings: taken by a consumer, or purged.

Keyspace notifications name each operation on a list, but not how many elements it moved. Without them there are only
the server's counts of commands, for all keys together. So arrivals are an upper bound, and purged elements a floor.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .notifications import KeyEvent
from .server_stats import EVICTION, EXPIRY, Activity

MOVES = ("lmove", "blmove", "rpoplpush", "brpoplpush")
BATCH_POPS = ("rpop", "lpop", "lmpop", "blmpop")  # these take a count
POPS = ("brpop", "blpop", *MOVES, *BATCH_POPS)
ADDING_COMMANDS = ("lpush", "rpush", "lpushx", "rpushx", "linsert", "zadd", *MOVES)
REPLACING_COMMANDS = ("rename", "renamenx", "copy", "restore", "move", "sort", "swapdb")
PUSH_EVENTS = ("lpush", "rpush", "linsert", "zadd")
POP_EVENTS = ("lpop", "rpop", "zpopmin")
REPLACING_EVENTS = ("rename_to", "copy_to", "restore", "move_to", "sortstore")
# Redis follows each of these with the event "del" if it has emptied the key.
SHRINKING_EVENTS = (*POP_EVENTS, "ltrim", "lrem", "zrem")
DELETION, TRIM, FLUSH = "a deletion of the queue's key", "LTRIM", "a flush of the database"
REMOVAL, RENAMING, UNKNOWN = "a removal of single jobs", "a renaming of the queue's key", "a purge"
CERTAIN = {"del": DELETION, "expired": EXPIRY, "evicted": EVICTION}  # each of these events removes an element or more
POSSIBLE = {"ltrim": TRIM, "lrem": REMOVAL, "zrem": REMOVAL, "rename_from": RENAMING}


class Lists(NamedTuple):
    """One reading of a queue's keys."""

    lengths: tuple[int, ...]
    left: bytes | None = None  # the elements at the ends of the first list
    right: bytes | None = None
    added: int | None = None  # the framework's own count of new jobs, where it keeps one

    @property
    def length(self) -> int:
        return sum(self.lengths)


class Purge(NamedTuple):
    cause: str | None = None
    fewest: int = 0  # with a cause, 0 means that elements may have been purged


@dataclass(frozen=True)
class _Interval:
    before: Lists
    after: Lists
    server: Activity
    events: Counter[str] | None  # "del" only where a command deleted a key that had elements

    @property
    def growth(self) -> int:
        return self.after.length - self.before.length

    def seen(self, *events: str) -> int:
        return sum(self.events[event] for event in events) if self.events else 0


class ListAudit:
    """With `batches`, consumers may pop several elements at once, or read a range and then trim or delete it."""

    def __init__(self, pops: Sequence[str], *, batches: bool) -> None:
        self.arrived: int | None = 0
        self.unordered = False
        self._pops = pops
        self._batches = batches
        self._pushes_left = 0  # less those at the right
        self._range_pending = False  # whether a consumer may have read a range that it has yet to trim
        self._pops_or_trims = False  # whether consumers have been seen to

    def advance(self, before: Lists, after: Lists, server: Activity | None, events: list[KeyEvent] | None) -> Purge:
        if server is None:
            self.arrived = None
            return Purge()
        interval = _Interval(before, after, server, None if events is None else _counted(events))
        ranges = self._ranges_taken(interval)
        in_batches = bool(ranges) or self._popped_batches(interval)
        purge = self._purge(interval, ranges, in_batches)
        added = _most_added(interval, in_batches or purge.cause is not None)
        self.arrived = None if self.arrived is None or added is None else self.arrived + added
        self.unordered |= self._passed_over_oldest(interval, ranges)
        return purge

    def _ranges_taken(self, interval: _Interval) -> Counter[str]:
        """The trims and deletions that are a consumer's: one for each LRANGE."""
        if not self._batches:
            return Counter()
        reads = interval.server.count("lrange")
        if interval.events is None:
            trims, deletions = interval.server.count("ltrim"), interval.server.count("del", "unlink")
        else:
            self._pops_or_trims |= bool(interval.seen("ltrim", *POP_EVENTS))
            trims, deletions = interval.seen("ltrim"), 0 if self._pops_or_trims else interval.seen("del")
        taken = +Counter({"ltrim": min(trims, reads + self._range_pending), "del": min(deletions, reads - trims)})
        self._range_pending = reads + self._range_pending > taken.total()
        return taken

    def _popped_batches(self, interval: _Interval) -> bool:
        popped = interval.events is None or interval.seen(*POP_EVENTS)
        return bool(self._batches and popped and interval.server.count(*BATCH_POPS))

    def _purge(self, interval: _Interval, ranges: Counter[str], in_batches: bool) -> Purge:
        server, pushes = interval.server, _fewest_added(interval)
        pops = server.count(*self._pops) if interval.events is None else interval.seen(*POP_EVENTS)
        gone = pushes - interval.growth
        most_taken = pops
        if in_batches:  # a deletion is one change, however many elements it takes
            most_taken = gone if server.changes is None or ranges["del"] else max(pops, server.changes - pushes)
        fewest = max(0, gone - most_taken)
        if interval.events is None:
            return Purge(_likely_cause(server), fewest) if fewest else Purge()
        others = interval.events - ranges
        if cause := next((cause for event, cause in CERTAIN.items() if others[event]), None):
            return Purge(cause, max(1, fewest))
        cause = next((cause for event, cause in POSSIBLE.items() if others[event]), None)
        if self._batches and cause in (REMOVAL, RENAMING):  # a consumer of a plain list may take its jobs that way
            return Purge(cause)
        if fewest:
            return Purge(cause or _likely_cause(server), fewest)
        flushed = FLUSH if server.count("flushdb", "flushall") else None
        return Purge(cause or flushed) if gone > pops else Purge()

    def _passed_over_oldest(self, interval: _Interval, ranges: Counter[str]) -> bool:
        """Whether the oldest element stayed while consumers took newer ones, or jobs wait at several priorities."""
        if sum(map(bool, interval.after.lengths)) > 1:
            return True
        done = interval.server.calls if interval.events is None else interval.events
        self._pushes_left += done["lpush"] - done["rpush"]
        left, right = done["lpop"] + done["blpop"], done["rpop"] + done["brpop"] + done["zpopmin"]
        before, after = interval.before, interval.after
        if self._pushes_left >= 0:
            newest_end, oldest_end, stayed = left, right, before.right is not None and before.right == after.right
        else:
            newest_end, oldest_end, stayed = right, left, before.left is not None and before.left == after.left
        if interval.events is None:  # the commands may have been for other keys, and some do not show their end
            unknown_end = ranges["ltrim"] + interval.server.count("lmove", "blmove", "lmpop", "blmpop")
            return stayed and bool((newest_end or unknown_end) and (interval.growth < 0 or not oldest_end))
        return stayed and bool(newest_end or ranges["ltrim"])


def _counted(events: list[KeyEvent]) -> Counter[str]:
    counts: Counter[str] = Counter()
    previous: KeyEvent = (b"", "")
    for key, event in events:
        emptied = event == "del" and previous[0] == key and previous[1] in SHRINKING_EVENTS
        counts["emptied" if emptied else event] += 1
        previous = (key, event)
    return counts


def _fewest_added(interval: _Interval) -> int:
    """A job that its framework moves to another of the queue's keys is pushed, but not added."""
    pushes, before, after = interval.seen(*PUSH_EVENTS), interval.before.added, interval.after.added
    return pushes if before is None or after is None or after < before else min(pushes, after - before)


def _most_added(interval: _Interval, removals_uncounted: bool) -> int | None:
    server, before, after = interval.server, interval.before.added, interval.after.added
    if before is not None and after is not None:
        return after - before if after >= before else None
    if interval.events is None:
        if server.count(*REPLACING_COMMANDS):
            return None
        return server.changes if server.count(*ADDING_COMMANDS) else 0
    if interval.seen(*REPLACING_EVENTS):
        return None
    if not (pushes := interval.seen(*PUSH_EVENTS)):
        return 0
    if not removals_uncounted:
        return max(pushes, interval.growth + interval.seen(*POP_EVENTS))
    if server.changes is None or interval.seen("rename_from", *CERTAIN) or server.count("flushdb", "flushall"):
        return server.changes
    # added + removed is at most the changes, and added - removed is the growth.
    return max(pushes, (server.changes + interval.growth) // 2)


def _likely_cause(server: Activity) -> str:
    causes = {
        FLUSH: server.count("flushdb", "flushall", "swapdb"),
        DELETION: server.count("del", "unlink"),
        TRIM: server.count("ltrim"),
        EXPIRY: server.expired,
    }
    likely = [cause for cause, happened in causes.items() if happened]
    return likely[0] if len(likely) == 1 or FLUSH in likely else UNKNOWN
