"""Describes the parts of a run, for its opening sentences and its diagram: the producer, consumers and witness.

Recordings of earlier releases lack the names, and then only the kind of each part is given.
"""

from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ..analysis import wording as say
from ..analysis.measures.time.consumer_count import running_consumers
from ..analysis.measures.time.tasks import job_slots
from ..recording.entries import ProxyUsage, Sent, SlotTraffic
from ..recording.recording import Recording


class Part(NamedTuple):
    text: str
    command: str = ""

    def __str__(self) -> str:
        return f"{self.text} “{self.command}”" if self.command else self.text


class Producer(NamedTuple):
    noun: str  # for one of the things that it sent
    name: str


def producer_of(queue: Recording) -> Producer:
    setup = queue.setup
    if setup.producer == "locustfile":
        users = "the users" if setup.users is None else say.counted(setup.users, "locust user")
        return Producer("request", f"{users} of {setup.producer_name or 'a locustfile'}")
    if setup.producer == "function":
        noun = "HTTP request" if any(sent.http_responses for sent in queue.history.all(Sent)[-1:]) else "message"
        return Producer(noun, f"the test's publish= function{setup.producer_name and ', '}{setup.producer_name}")
    return Producer("message", "queuelag's own publisher")


def sent_to(queue: Recording) -> int:
    return queue.counts.confirmed + queue.counts.rejected + queue.counts.unknown


def services_of(queue: Recording) -> list[Part]:
    return [Part(*pair) for pair in zip_longest(queue.setup.services, queue.setup.service_commands, fillvalue="")]


def consumers_of(queue: Recording) -> Part | None:
    """Returns how many consumers the run started and what they were. None if it does not know of any."""
    setup, running = queue.setup.consumers, running_consumers(queue.curves)
    if running is None or not running[1].any():
        return None
    most = int(running[1].max())
    count = f"{'up to ' if running[1].min() < most else ''}{most:,}"
    consumers, copies = ("consumer", "copy") if most == 1 else ("consumers", "copies")
    if setup.work is not None:
        return Part(f"{count} simulated {consumers}, with {say.span(setup.work)} of work for a message")
    if setup.has_workers:
        return Part(f"{count} {consumers}" + (f" with the handler {setup.name}" if setup.name else ""))
    kind = {"container": "image", "composeservice": "Compose service"}.get(setup.kind)
    if kind and setup.name:
        return Part(f"{count} {copies} of the {kind} {setup.name}{setup.command and ', running'}", setup.command)
    return Part(f"{count} {copies} of" + ("" if setup.command else " a program"), setup.command)


def slots_in_words(queue: Recording) -> str:
    """Returns the most slots that the programs had together, if their framework or their traffic showed that."""
    if pool := job_slots(queue.curves):
        most = int(np.nan_to_num(pool.concurrency).max())
    else:
        most, attached = 0, {}
        for entry in queue.history.all(SlotTraffic):
            attached[entry.consumer, entry.slot] = entry.stands_for if entry.attached else 0
            most = max(most, sum(attached.values()))
    running = running_consumers(queue.curves)
    if not most or running is None:
        return ""
    together = " at most" if np.ptp(running[1]) else " in all" if running[1].max() > 1 else ""
    return say.counted(most, "slot") + together


def witness_of(queue: Recording) -> str:
    """Returns what the queue's witness was. It is empty without one."""
    setup = queue.setup
    if setup.witness_kind == "queue":
        return f"the messages in {setup.witness_name}"
    if setup.witness_kind:
        return f"the ids from {setup.witness_name}"
    return "the test's witness" if setup.witness or (queue.curves.ledger.witnessed and not setup.link) else ""


def proxies_of(queue: Recording) -> list[str]:
    return list(dict.fromkeys(usage.name for usage in queue.history.all(ProxyUsage)))


def listed(items: Iterable[str]) -> str:
    *others, last = [*items] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
