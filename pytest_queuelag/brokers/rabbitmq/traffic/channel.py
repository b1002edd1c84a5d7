"""What the relay keeps of one AMQP channel."""

from collections import Counter, deque
from dataclasses import dataclass, field

from ....relay.reading import Answer
from ....relay.window import HeldMessages
from .slots import ChannelSlot


@dataclass(frozen=True)
class Subscription:
    queue: str
    auto_ack: bool
    prefetch: int


@dataclass
class Settlement:
    """Answers and publishes of one channel that take effect together: those of one write, or of one transaction."""

    answers: dict[int, Answer] = field(default_factory=dict)  # by delivery tag
    batch: bool = False  # whether one frame answered several deliveries
    published: Counter[str] = field(default_factory=Counter)  # by destination

    def answer(self, held: HeldMessages, tag: int, multiple: bool, answer: Answer) -> None:
        tags = held.up_to(tag or 2**64) if multiple else []
        self.batch |= len(tags) > 1
        for each in tags or [tag]:
            self.answers.setdefault(each, answer)

    def add(self, later: "Settlement") -> None:
        self.answers = later.answers | self.answers
        self.batch |= later.batch or len(later.answers) > 1
        self.published += later.published


@dataclass
class Channel:
    held: HeldMessages
    slot: ChannelSlot
    used: bool = False  # whether it has carried a message
    transaction: Settlement | None = None  # what awaits tx.commit, once the channel has sent tx.select
    prefetch: int = 0  # of each later subscription
    shared_prefetch: int = 0
    declared: str = ""  # the latest queue, for which an empty name stands
    requests: deque[Subscription] = field(default_factory=deque)  # awaiting their reply
    subscriptions: dict[bytes, Subscription] = field(default_factory=dict)  # to the queue, by consumer tag
    early: dict[bytes, Subscription] = field(default_factory=dict)  # from before the queue's name was known
    arriving: int | None = None  # the delivery tag of the message whose header comes next
    redelivered: bool = False  # whether that delivery has this flag
    # The id of the message whose body comes next, in each direction. It is UNKNOWN_ID until its header has come.
    incoming: int | None = None
    outgoing: int | None = None

    @property
    def limit(self) -> int:
        """The prefetch of all its subscriptions together, where 0 is none."""
        own = [subscription.prefetch for subscription in self.subscriptions.values()]
        return min(filter(None, (sum(own) if all(own) else 0, self.shared_prefetch)), default=0)

    def note_subscriptions(self, at: float) -> None:
        self.slot.subscribed([each.auto_ack for each in self.subscriptions.values()], at)
