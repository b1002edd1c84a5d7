"""What was run, and where."""

from msgspec import field

from .base import Record, Tagged


class PhaseSpan(Record, frozen=True, kw_only=True):
    name: str
    start: float
    end: float
    messages: int
    # The planned rate at its end, as a multiple of its mean. Only for a ramp, and for a steady rate of random arrivals.
    end_to_mean: float | None = None


class ConsumerSetup(Record, frozen=True, kw_only=True):
    kind: str = "external"
    count: int | None = None
    has_workers: bool = field(default=False, name="observed")  # whether they are Workers, which report each delivery
    work: float | None = None  # mean seconds a message, for simulated workers
    prefetch: int | None = None
    observed: bool = field(default=False, name="relayed")  # whether a program was given the relay's address
    not_observed: str = field(default="", name="not_relayed")  # why it was not
    traced: bool = False  # whether a program has traces=True
    name: str = ""  # of the image, the Compose service or the handler
    command: str = ""  # with … for each argument that may be secret


# What a check may need of a broker:
ALARMS, DISK_ALARMS, DEAD_LETTERS, OVERFLOW = "alarms", "disk alarms", "dead letters", "queues that overflow"


class Limits(Record, frozen=True, kw_only=True):
    max_length: int | None = None
    max_bytes: int | None = None
    drop_rules: tuple[str, ...] = ()  # settings by which messages can vanish without a reading showing it
    visibility_timeout: float | None = None  # after which a message that a consumer still has is delivered again
    consumers_redeliver: bool = False  # whether consumers do that themselves, after a timeout that only they know
    unshared: str = ""  # why more consumers cannot share the work, if they cannot


SHOVEL, FEDERATION = "shovel", "federation link"
ON_CONFIRM, ON_PUBLISH, NO_ACK = "on-confirm", "on-publish", "no-ack"


class LinkSetup(Record, frozen=True, kw_only=True):
    """The link that takes a queue's messages to another queue."""

    name: str  # its faults have this as their node
    kind: str
    ack_mode: str
    prefetch: int
    reconnect_delay: float
    destination: str = ""  # as the run names that queue


class Origin(Record, frozen=True, kw_only=True):
    """The test that made a run, and the commit of the user's project. Empty or None is unknown."""

    test: str = ""
    description: str = ""  # the test's docstring
    commit: str = ""
    uncommitted: bool | None = None  # whether the files differed from that commit


class Setup(Tagged, frozen=True, kw_only=True):
    """What was run, and where. The first entry of each queue."""

    broker: str
    queue: str
    phases: tuple[PhaseSpan, ...]
    unreached: tuple[str, ...] = ()  # the phases that were still to come when the load was ended
    consumers: ConsumerSetup = ConsumerSetup()
    producer: str = "harness"  # or the user's "function" or "locustfile"
    producer_name: str = ""  # of that function or file
    users: int | None = None  # of a locustfile
    expects_refusals: bool = False  # whether the test gave on_refusal=
    duplicates_every: int = 0  # the harness sent one message in so many twice, beginning with the first
    services: tuple[str, ...] = ()  # the names of the programs that queuelag.service() had started
    service_commands: tuple[str, ...] = ()  # of each of those, with … for each argument that may be secret
    # Whether the confirmed messages are exactly what arrives in this queue:
    arrivals_known: bool = field(default=True, name="fed")
    witness: str = ""  # the first queue that the test gave this queue's witness
    witness_kind: str = ""  # "function" or "queue"
    witness_name: str = ""  # of that function or queue
    listed: bool = True  # False for a queue that the run found behind its exchange, and the test did not name
    way: tuple[str, ...] = ()  # only in recordings of 0.3.0: stages that may share this queue's witness
    retry_queues: tuple[str, ...] = ()  # whose messages are this queue's `retries`
    retry_groups: dict[str, str] = {}  # by retry queue, the group whose lag counts there
    dead_letter_queues: tuple[str, ...] = ()  # to which its consumers send what they give up
    kind: str = ""  # where the broker has several kinds of queue
    group: str | None = None
    partitions: int | None = None
    initial_backlog: int | None = 0  # before the harness sent anything
    sample_interval: float = 0.2
    staleness: float = 0.0  # how old a part of a reading may be
    count_age: float = 0.0  # how old all of it may be
    prefetches: bool = True  # whether messages in flight may be waiting in a consumer's buffer
    loses_taken: bool = False  # whether a message can go down with the consumer that has it
    keeps_position: bool = False  # whether it is a log, in which the broker keeps a consumer group's position
    commits_offsets: bool = False  # whether progress shows only as the offsets that a group commits on each partition
    bad_requests: tuple[str, ...] = ()  # the reasons of refusals that are not back-pressure
    remedies: dict[str, str] = {}  # the broker's own words, by `Remedy`
    states_facts: bool = False  # False in recordings of 0.3.0 and earlier, whose facts migration.py fills in
    hides_failures: bool = False  # only in recordings of 0.2.0: a failed job would have looked finished
    limits: Limits = Limits()
    link: LinkSetup | None = None
    has_alarms: bool = False  # whether the broker has such a thing
    lacks: tuple[str, ...] = ()  # other features that checks need
    started: str = ""
    origin: Origin = Origin()
    settings: dict[str, str | int | float | None] = {}
    versions: dict[str, str] = {}
    machine: dict[str, str | int | None] = {}
