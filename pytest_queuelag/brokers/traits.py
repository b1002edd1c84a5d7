"""What sets one kind of queue apart from others. The table in docs/reference/api.md is made from these."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..recording.causes import Remedy


@dataclass(frozen=True)
class Traits:
    backlog: str  # what is counted, in words
    lacks: tuple[str, ...] = ()  # of the features that checks need: see recording/entries.py
    workers: bool = True  # whether the harness itself can consume it
    counts_consumers: bool = True
    shows_backlog: bool = True  # False where messages stay after they are finished, and the broker keeps no position
    shows_taken: bool = True  # whether a message stays in the backlog for as long as a consumer has it
    loses_taken: bool = False  # whether a message can go down with the consumer that has it
    prefetches: bool = True  # whether messages in flight may be waiting in a consumer's buffer
    delays_load: bool = False  # whether its delayed messages are the published ones, and no consumer's own plans
    keeps_position: bool = False  # whether it is a log, in which the broker keeps a consumer group's position
    commits_offsets: bool = False  # whether progress shows only as the offsets that a group commits on each partition
    bad_requests: tuple[str, ...] = ()  # the reasons of refusals that are not back-pressure
    remedies: Mapping[Remedy, str] = field(default_factory=dict, hash=False)  # in place of the neutral ones
