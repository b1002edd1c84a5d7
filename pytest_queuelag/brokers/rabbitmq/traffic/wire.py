"""Reads a consumer's AMQP traffic in the relay."""

import math
import re
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pika import spec

from ....recording.causes import ConsumerEventKind, Wait
from ....relay.reading import UNKNOWN_ID, Activity, Closer, WireReader
from ....relay.republishing import Republishing
from ....relay.window import HeldMessages
from ..clients.frames import FrameSplitter, decode_method
from . import payloads
from .channel import Channel, Settlement, Subscription
from .payloads import answer_in, as_bytes, as_text, destination_of, header_value
from .slots import OPENING_OR_CLOSING, PREPARING, ChannelSlot

PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01"
_REASONS = {
    "delivery acknowledgement on channel": ConsumerEventKind.ACK_TIMEOUT,
    "unknown delivery tag": ConsumerEventKind.UNKNOWN_ACK,
}


@dataclass(frozen=True)
class AmqpProtocol:
    queue: str  # empty while the service has yet to declare it
    run: str
    republishing: Republishing = field(default_factory=Republishing)

    def reader(self, activity: Activity, addresses: Mapping[tuple[str, int], tuple[str, int]]) -> "AmqpReader":
        return AmqpReader(activity, self)


class AmqpReader(WireReader):
    reads = True

    def __init__(self, activity: Activity, protocol: AmqpProtocol) -> None:
        super().__init__(activity)
        self._queue, self._run = protocol.queue, protocol.run.encode()
        self._republishing, self._slots = protocol.republishing, activity.slots
        self._greeting = b""
        self._client_frames, self._server_frames = FrameSplitter(), FrameSplitter()
        self._channels: defaultdict[int, Channel] = defaultdict(
            lambda: Channel(HeldMessages(activity), ChannelSlot(activity.slots))
        )
        self._heartbeat = 0
        self._client_spoke = 0.0

    def opened(self, at: float) -> None:
        super().opened(at)
        self._begin_wait(0, Wait.CONNECTION, at)

    def from_client(self, data: bytes, at: float) -> None:
        self._client_spoke = at
        if missing := len(PROTOCOL_HEADER) - len(self._greeting):
            self._greeting, data = self._greeting + data[:missing], data[missing:]
            if not PROTOCOL_HEADER.startswith(self._greeting):
                raise ValueError("the client does not speak AMQP 0-9-1")
        settled: defaultdict[int, Settlement] = defaultdict(Settlement)  # by channel
        others = []
        for type, number, payload in self._client_frames.feed(data):
            channel = self._channels[number]
            if type == spec.FRAME_HEADER:
                channel.outgoing = self._id(payload)
            elif type == spec.FRAME_BODY and channel.outgoing is not None:
                self._republishing.published(channel.outgoing, payload[: payloads.BODY_START])
                channel.outgoing = None
            if type != spec.FRAME_METHOD:
                continue
            if payload.startswith(payloads.PUBLISH):
                channel.used = True
                (channel.transaction or settled[number]).published[destination_of(payload)] += 1
            elif answered := answer_in(payload):
                (channel.transaction or settled[number]).answer(channel.held, *answered)
            elif isinstance(method := decode_method(payload), spec.Tx.Select):
                channel.transaction = channel.transaction or Settlement()
                others.append((number, method))
            elif isinstance(method, spec.Tx.Commit | spec.Tx.Rollback) and channel.transaction:
                if isinstance(method, spec.Tx.Commit):
                    settled[number].add(channel.transaction)
                    others.append((number, method))
                channel.transaction = Settlement()
            else:
                others.append((number, method))
        for number, settlement in settled.items():
            self._settle(self._channels[number], settlement, at)
        for number, method in others:
            self._on_request(number, method, at)
            self._time_request(number, method, at)

    def from_server(self, data: bytes, at: float) -> None:
        for type, number, payload in self._server_frames.feed(data):
            channel = self._channels[number]
            if type == spec.FRAME_METHOD and payload.startswith(payloads.DELIVER):
                end = 5 + payload[4]
                self._on_delivery(
                    channel, channel.subscriptions.get(payload[5:end]), *payloads.TAG_AND_FLAGS(payload, end)
                )
            elif type == spec.FRAME_HEADER and (channel.arriving is not None or channel.incoming is not None):
                self._on_header(channel, payload, at)
            elif type == spec.FRAME_BODY and channel.incoming is not None:
                back = self._republishing.came_back(channel.incoming, payload[: payloads.BODY_START], self.activity)
                channel.slot.count(repeated=back)
                channel.incoming = None
            elif type == spec.FRAME_METHOD and not payload.startswith(payloads.ACK):
                if number or payload.startswith(payloads.OPENED_OR_CLOSED):
                    self._slots.end_wait((self, number), at)
                self._on_reply(number, decode_method(payload), at)

    def closed(self, by: Closer, at: float) -> None:
        silence = at - self._client_spoke
        if by is Closer.RELAY:
            self._close(0, ConsumerEventKind.CUT, "", at)
        elif by is Closer.CLIENT:
            self._close(0, ConsumerEventKind.CLOSED_BY_CONSUMER, "the consumer dropped its connection", at)
        elif self._heartbeat and silence > 1.5 * self._heartbeat:  # the broker gives this reason only in its log
            reason = f"missed heartbeats: it was silent for {silence:.1f} s, with a timeout of {self._heartbeat} s"
            self._close(0, ConsumerEventKind.MISSED_HEARTBEATS, reason, at)
        else:
            self._close(0, ConsumerEventKind.CLOSED_BY_BROKER, "the broker gave no reason", at)
        self._slots.end_wait((self, 0), at)
        super().closed(by, at)

    def unreadable(self, error: Exception, at: float) -> None:
        self._slots.end_wait((self, 0), at)
        super().unreadable(error, at)

    def read_as(self, protocol: AmqpProtocol) -> None:
        self._queue = queue = protocol.queue
        self.activity.other_queues.pop(queue, None)
        for channel in self._channels.values():
            channel.subscriptions |= {tag: each for tag, each in channel.early.items() if each.queue == queue}
            channel.note_subscriptions(self._client_spoke)

    def prefetch_limits(self) -> list[int]:
        return [
            math.ceil(channel.limit / len(channel.subscriptions))
            for channel in self._channels.values()
            for _ in channel.subscriptions
        ]

    def passed_over(self, now: float) -> int:
        return sum(channel.held.passed_over(now) for channel in self._channels.values())

    def _settle(self, channel: Channel, settlement: Settlement, at: float) -> None:
        for destination, messages in settlement.published.items():
            self.activity.published += messages
            self.activity.publishes(destination, messages)
        if settlement.answers:
            before = self.activity.finished
            channel.held.answer(settlement.answers, at, batch=settlement.batch)
            channel.slot.count(finished=self.activity.finished - before)
            channel.slot.holds(len(channel.held), at)

    def _id(self, header: bytes) -> int:
        id = header_value(header, payloads.ID_FIELD) if self._run in header else ""
        return int(id) if str(id).isdecimal() else UNKNOWN_ID

    def _on_header(self, channel: Channel, payload: bytes, at: float) -> None:
        id = self._id(payload)
        if channel.incoming is not None:
            channel.incoming = id
        if channel.arriving is not None:
            key = header_value(payload, payloads.KEY_FIELD)
            lane = 0 if key is None else zlib.crc32(key if isinstance(key, bytes) else str(key).encode())
            channel.held.add(channel.arriving, id, lane, at)
            if channel.redelivered and id != UNKNOWN_ID:
                self.activity.redelivered_ids.append(id)
            channel.slot.holds(len(channel.held), at)
            channel.arriving = None

    def _on_delivery(self, channel: Channel, subscription: Subscription | None, tag: int, redelivered: int) -> None:
        channel.used, channel.incoming = True, None
        if subscription:
            channel.slot.count(subscription.auto_ack, redelivered & 1)
            if self._republishing.active and not redelivered & 1:
                channel.incoming = UNKNOWN_ID
            self.activity.delivered += 1
            self.activity.redelivered += redelivered & 1
            self.activity.auto_acked += subscription.auto_ack
            channel.arriving, channel.redelivered = None if subscription.auto_ack else tag, bool(redelivered & 1)

    def _time_request(self, number: int, method: Any, at: float) -> None:
        self.activity.channels += isinstance(method, spec.Channel.Open)
        if isinstance(method, spec.Tx.Commit):
            self._begin_wait(number, Wait.COMMIT, at)
        elif not getattr(method, "nowait", False) and (
            isinstance(method, OPENING_OR_CLOSING)
            or (isinstance(method, PREPARING) and not self._channels[number].used)
        ):
            self._begin_wait(number, Wait.CONNECTION, at)

    def _begin_wait(self, number: int, wait: Wait, at: float) -> None:
        own = self._channels[number].slot.slot if wait == Wait.COMMIT else None
        if (slot := self._slots.begin_wait((self, number), wait, at, own)) and wait == Wait.COMMIT:
            slot.commits += 1

    def _on_request(self, number: int, method: Any, at: float) -> None:
        channel = self._channels[number]
        match method:
            case spec.Connection.TuneOk():
                self._heartbeat = method.heartbeat
            case spec.Basic.Qos() if method.global_qos:
                channel.shared_prefetch = method.prefetch_count
            case spec.Basic.Qos():  # with which RabbitMQ also lifts the channel's shared limit
                channel.prefetch, channel.shared_prefetch = method.prefetch_count, 0
            case spec.Queue.Declare():
                channel.declared = method.queue
            case spec.Queue.Purge() | spec.Queue.Delete() if as_text(method.queue or channel.declared) == self._queue:
                self.activity.note(ConsumerEventKind.PURGED, at, method.NAME.lower())
            case spec.Basic.Cancel(nowait=True):
                self._on_reply(number, spec.Basic.CancelOk(method.consumer_tag), at)
            case spec.Basic.Consume() | spec.Basic.Get():
                channel.requests.append(
                    Subscription(as_text(method.queue or channel.declared), method.no_ack, channel.prefetch)
                )
                if isinstance(method, spec.Basic.Get) and channel.requests[-1].queue == self._queue:
                    channel.slot.asks(at)
                elif getattr(method, "nowait", False):
                    self._on_reply(number, spec.Basic.ConsumeOk(method.consumer_tag), at)
            case spec.Basic.Recover() | spec.Basic.RecoverAsync():
                channel.held.release(at)
                channel.slot.holds(0, at)
            case spec.Channel.Close() | spec.Connection.Close():
                reason = f"the consumer closed its {'channel' if number else 'connection'}"
                self._close(number, ConsumerEventKind.CLOSED_BY_CONSUMER, reason, at)

    def _on_reply(self, number: int, method: Any, at: float) -> None:
        channel = self._channels[number]
        match method:
            case spec.Basic.ConsumeOk() | spec.Basic.GetOk() | spec.Basic.GetEmpty() if channel.requests:
                request = channel.requests.popleft()
                subscription = request if request.queue == self._queue else None
                if not subscription and not request.queue.startswith(payloads.GENERATED):
                    self.activity.reads_other(request.queue)
                if subscription and not isinstance(method, spec.Basic.ConsumeOk):
                    channel.slot.polled(at, empty=isinstance(method, spec.Basic.GetEmpty), auto_ack=request.auto_ack)
                if not self._queue and isinstance(method, spec.Basic.ConsumeOk):
                    channel.early[as_bytes(method.consumer_tag)] = request
                elif isinstance(method, spec.Basic.GetOk):
                    self._on_delivery(channel, subscription, method.delivery_tag, method.redelivered)
                elif subscription and isinstance(method, spec.Basic.ConsumeOk):
                    channel.subscriptions[as_bytes(method.consumer_tag)] = subscription
                    self.activity.note(ConsumerEventKind.JOINED, at)
            case spec.Basic.CancelOk():
                channel.subscriptions.pop(as_bytes(method.consumer_tag), None)
            case spec.Basic.Cancel() if channel.subscriptions.pop(as_bytes(method.consumer_tag), None):
                self.activity.note(ConsumerEventKind.CANCELLED, at, "the broker cancelled the subscription")
            case spec.Channel.Close() | spec.Connection.Close():
                reason = str(method.reply_text)
                kind = next(
                    (kind for text, kind in _REASONS.items() if text in reason), ConsumerEventKind.CLOSED_BY_BROKER
                )
                self._close(number, kind, reason, at)
            case spec.Connection.Blocked() if self.prefetch_limits():
                self.activity.note(ConsumerEventKind.BLOCKED, at, str(method.reason))
            case spec.Connection.Unblocked() if self.prefetch_limits():
                self.activity.note(ConsumerEventKind.UNBLOCKED, at)
        if isinstance(method, spec.Basic.ConsumeOk | spec.Basic.CancelOk | spec.Basic.Cancel):
            channel.note_subscriptions(at)

    def _close(self, number: int, kind: ConsumerEventKind, reason: str, at: float) -> None:
        """Ends a channel, or with number 0 all of them."""
        channels = []
        for each in [n for n in self._channels if number in (0, n)]:
            channels.append(self._channels.pop(each))
            channels[-1].slot.close(at)
            self._slots.end_wait((self, each), at)
        held = sum(channel.held.release(at) for channel in channels)
        if held or any(channel.subscriptions for channel in channels):
            timeout = _timeout(reason) if kind == ConsumerEventKind.ACK_TIMEOUT else None
            self.activity.note(kind, at, reason, timeout=timeout)


def _timeout(reason: str) -> float | None:
    """The consumer_timeout, in seconds, that the broker names when it closes a channel for a late acknowledgement."""
    found = re.search(r"(\d{1,20}) ms", reason)
    return int(found[1]) / 1000 if found else None
