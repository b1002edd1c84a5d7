"""A queue of the in-memory broker."""

from pytest_queuelag.broker_api import BrokerError, DropCause, Limits, Queue, Tally

from .clients import MemoryEndpoint
from .connection import ask


class MemoryQueue(Queue):
    counting_delay = 0.2  # an acknowledgement gets no reply, so the last may still be on its way

    @property
    def endpoint(self):
        return MemoryEndpoint(self.url, self.name)

    def limits(self):
        options, rules = ask(self.url, "describe", self.name)["options"], []
        if options["max_length"] is not None and options["overflow"] == "drop-head":
            rules.append(DropCause.DROP_HEAD.value)
        if options["delivery_limit"] is not None:
            rules.append(DropCause.DELIVERY_LIMIT.value)
        return Limits(max_length=options["max_length"], drop_rules=tuple(rules))

    def tally(self, *, unused=None):
        try:
            queue = ask(self.url, "describe", self.name)
        except BrokerError:
            return None
        return Tally(finished=queue["acknowledged"], redelivered=queue["redelivered"])

    def discard_backlog(self):
        if self.ours:
            ask(self.url, "purge", self.name)
