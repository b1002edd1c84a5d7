"""The publisher that sends some messages twice, and the malformed bodies."""

import json
from unittest.mock import Mock, call

import pytest

from pytest_queuelag import Message, malformed
from pytest_queuelag.brokers.clients import Outgoing
from pytest_queuelag.generator.duplicates import DuplicatingTarget


def test_a_message_that_is_sent_twice_has_one_outcome():
    target, outcomes = Mock(), Mock()
    DuplicatingTarget(target, every=2).publisher("run", outcomes).send([Outgoing(n, 0, Message("")) for n in range(5)])
    (sent,), (_, broker) = target.publisher.return_value.send.call_args.args, target.publisher.call_args.args
    assert [outgoing.id for outgoing in sent] == [0, 1, 2, 3, 4, 0, 2, 4]
    broker.confirmed([0, 1, 2, 3])
    broker.confirmed([0])
    broker.rejected([4, 2, 4], "full")
    assert outcomes.mock_calls == [
        call.confirmed([1, 3]),
        call.confirmed([0]),
        call.unknown([2], "its two copies got different answers"),
        call.rejected([4], "full"),
    ]


def test_a_malformed_message_keeps_all_but_its_body():
    source = malformed(lambda n: Message({"order": n}, key=n, headers={"tenant": "a"}), [3, 5, 8])
    assert [source(n).body[:6] for n in (2, 3, 5)] == [b'{"orde', b"", b'{"orde']
    assert {(source(n).key, source(n).headers["tenant"]) for n in (3, 8)} == {(b"3", "a"), (b"8", "a")}
    assert json.loads(source(4).body) == {"order": 4}
    for number in (3, 5, 8):
        with pytest.raises(ValueError):  # noqa: PT011
            json.loads(source(number).body)
