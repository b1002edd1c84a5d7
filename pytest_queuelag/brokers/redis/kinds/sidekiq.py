"""A Sidekiq queue. A running job is in no list: it shows in its process's heartbeat, and so up to 10 s late."""

import re
import secrets
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec

from ....recording.entries import DISK_ALARMS
from ...clients import Backlog, Outgoing
from ...traits import Traits
from ..link import Command, Link
from .base import UNCOUNTED, Dear, ListKind, Spec, content, decoded, signs_of

HEARTBEAT = 10.0
OVERDUE = HEARTBEAT + 2
RECORD_LASTS = 60.0  # after a heartbeat
SILENCE = 25.0  # after which a process is taken to be dead, and its jobs to be gone
SETS = ("retry", "schedule", "dead")  # each is shared by all queues
MOST_SCANNED = 100_000


class _Job(msgspec.Struct):
    """Also the record of a running one."""

    queue: str
    jid: str = ""
    enqueued_at: int | float | None = None


class _Capsule(msgspec.Struct):
    weights: dict[str, Any] = {}


class _Info(msgspec.Struct):
    queues: list[str] = []
    capsules: dict[str, _Capsule] = {}


class Process(NamedTuple):
    queues: set[str]
    beat: bytes
    silent: float  # seconds since that heartbeat
    busy: tuple[tuple[bytes, bytes], ...] = ()  # the key and the field of each job of one queue


class Sidekiq(ListKind):
    traits = Traits(
        "the queue + busy; retries, scheduled and dead apart",
        (DISK_ALARMS,),
        workers=False,
        prefetches=False,
        loses_taken=True,
    )
    options = ("task", "job_options")
    needs_task = "the class of a Sidekiq job, such as 'StoreJob'"
    staleness = HEARTBEAT + 0.5
    url_variables = ("REDIS_URL",)
    taken_by = ("brpop",)
    READY = "return redis.call('LLEN', KEYS[1])"
    PUSH = """redis.call('SADD', 'queues', argument)
        redis.call('LPUSH', KEYS[1], job[1])"""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._apart = [Dear(partial(self._ids_in, key)) for key in SETS]
        self._live: set[bytes] = set()
        self._overdue: dict[bytes, bytes] = {}  # processes, with the heartbeat after which they fell silent

    @property
    def keys(self) -> list[str]:
        return [f"queue:{self.spec.name}"]

    @property
    def drop_rules(self) -> tuple[str, ...]:
        return tuple(f"{name}: false" for name in ("retry", "dead") if self.spec.job_options.get(name, True) is False)

    def encode(self, outgoing: Outgoing, run: str) -> Command:
        """Times are in seconds, which every version reads."""
        data, now = content(outgoing.message.body), time.time()
        job = {
            "retry": True,
            **self.spec.job_options,
            "class": self.spec.task,
            "args": data if isinstance(data, list) else [data],
            "queue": self.spec.name,
            "jid": secrets.token_hex(12),
            "created_at": now,
            "enqueued_at": now,
            "headers": outgoing.headers(run),
        }
        return [msgspec.json.encode(job)]

    def exists(self, link: Link) -> bool:
        return any(link.all([("SISMEMBER", "queues", self.spec.name), ("EXISTS", *self.keys)])) or bool(
            self._processes(link)
        )

    def read(self, link: Link, exact: bool) -> Backlog:
        self._overdue |= self._await_heartbeats(link) if exact else {}
        listed = self._processes(link)
        live = {name: p for name, p in listed.items() if p.silent < SILENCE and self._overdue.get(name) != p.beat}
        died, self._live = self._live.intersection(listed) - set(live), set(live)
        (key,) = self.keys
        ready, first, clock, *signs = link.all(
            [("LLEN", key), ("LINDEX", key, -1), ("TIME",), *(command for name in SETS for command in signs_of(name))]
        )
        retries, scheduled, dead = (count(link, signs[3 * n : 3 * n + 3], exact) for n, count in enumerate(self._apart))
        busy = sum(len(process.busy) for process in live.values())
        return Backlog(
            total=ready + busy,
            ready=ready,
            in_flight=busy,
            consumers=len(live),
            retries=_count(retries),
            new_retries=self.new_among(retries or set()),
            scheduled=_count(scheduled),
            dead=_count(dead),
            oldest=age_of(first, int(clock[0]) + int(clock[1]) / 1e6) if ready else 0.0,
            loss_cause="the death of a Sidekiq process" if died else UNCOUNTED if retries is None else None,
        )

    def purge(self, link: Link) -> None:
        link.call("UNLINK", *self.keys)
        self._remove_from(link, "retry")

    def remove(self, link: Link) -> None:
        link.all([("UNLINK", *self.keys), ("SREM", "queues", self.spec.name)])
        link.all([("HDEL", *job) for process in self._processes(link).values() for job in process.busy])
        for key in SETS:
            self._remove_from(link, key)

    def _processes(self, link: Link) -> dict[bytes, Process]:
        """Those that serve this queue. Before Sidekiq 7, the key of their jobs ended in :workers."""
        serving = {name: process for name, process in processes(link).items() if self.spec.name in process.queues}
        places = [(name, name + ending) for name in serving for ending in (b":work", b":workers")]
        for (name, key), jobs in zip(places, link.all([("HGETALL", key) for _, key in places]), strict=True):
            busy = [(key, field) for field, job in zip(jobs[::2], jobs[1::2], strict=True) if self._is_ours(job)]
            serving[name] = serving[name]._replace(busy=(*serving[name].busy, *busy))
        return serving

    def _await_heartbeats(self, link: Link) -> dict[bytes, bytes]:
        """Returns the processes whose heartbeat is overdue."""
        first, deadline = self._processes(link), time.monotonic() + OVERDUE
        while True:
            waiting = {
                name: p for name, p in self._processes(link).items() if name in first and first[name].beat == p.beat
            }
            if time.monotonic() >= deadline or all(process.silent > OVERDUE for process in waiting.values()):
                return {name: process.beat for name, process in waiting.items()}
            time.sleep(0.1)

    def _ids_in(self, key: str, link: Link) -> set[bytes] | None:
        """A job keeps its id from one retry to the next."""
        if link.call("ZCARD", key) > MOST_SCANNED:
            return None
        return {msgspec.json.decode(text, type=_Job).jid.encode() or text for text in self._jobs_in(link, key)}

    def _remove_from(self, link: Link, key: str) -> None:
        link.all([("ZREM", key, job) for job in self._jobs_in(link, key)])

    def _jobs_in(self, link: Link, key: str) -> Iterator[bytes]:
        """The server picks by a piece of the name that JSON cannot have escaped."""
        piece = max(re.findall(r"[\w.-]*", self.spec.name, re.ASCII), key=len)
        return filter(self._is_ours, link.scan(["ZSCAN", key], f"*{piece}*"))

    def _is_ours(self, text: bytes) -> bool:
        return (job := decoded(text, _Job)) is not None and job.queue == self.spec.name


def processes(link: Link) -> dict[bytes, Process]:
    """All processes that have a heartbeat on record, by name."""
    names, found = link.call("SMEMBERS", "processes"), {}
    commands: list[Command] = []
    for name in names:
        commands += [("HMGET", name, "info", "beat"), ("PTTL", name)]
    replies = link.all(commands)
    for name, (text, beat), left in zip(names, replies[::2], replies[1::2], strict=True):
        if info := decoded(text, _Info):
            queues = {*info.queues, *(queue for capsule in info.capsules.values() for queue in capsule.weights)}
            found[name] = Process(queues, beat, RECORD_LASTS - left / 1000)
    return found


def _count(ids: set[bytes] | None) -> int | None:
    return None if ids is None else len(ids)


def age_of(text: bytes, now: float) -> float | None:
    """Sidekiq 8 writes whole milliseconds, and earlier versions seconds with a fraction."""
    if (job := decoded(text, _Job)) is None or job.enqueued_at is None:
        return None
    return round(max(0.0, now - job.enqueued_at / (1000 if job.enqueued_at > 1e11 else 1)), 3)
