"""Our clients' logs go to a file, and the user's clients log as they would without us."""

import socket

from tests.support.outputs import ONLY_US

TESTS = """
    import logging
    import pytest
    from pytest_queuelag import BrokerError, cluster_at

    def theirs_kafka():
        import kafka
        with pytest.raises(kafka.errors.KafkaError):
            kafka.KafkaConsumer(bootstrap_servers="127.0.0.1:{theirs}", bootstrap_timeout_ms=200)

    def test_fails(queuelag, caplog):
        logger, handled = logging.getLogger("kafka"), []
        handler = logging.Handler()
        handler.emit = lambda record: handled.append(record.getMessage())
        logger.addHandler(handler)
        with pytest.raises(BrokerError), cluster_at("kafka://shop:hunter2@127.0.0.1:{ours}"):
            pass
        assert (handled, caplog.messages) == ([], [])
        theirs_kafka()
        assert any("{theirs}" in message for message in handled)
        assert (logger.level, logger.propagate) == (logging.NOTSET, True)
        raise ValueError("as planned")
"""


def test_only_the_users_own_records_reach_pytest_and_their_handlers(pytester):
    with socket.socket() as first, socket.socket() as second:  # they do not listen, so connections are refused
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        ours, theirs = first.getsockname()[1], second.getsockname()[1]
        pytester.makepyfile(TESTS.format(ours=ours, theirs=theirs))
        result = pytester.runpytest_subprocess(*ONLY_US, "--queuelag-output=out", "--log-level=INFO", "--tb=line")
    (kept,) = pytester.path.glob("out/*/broker-clients.log")

    result.stdout.fnmatch_lines(["*ValueError: as planned*", "*Captured log call*", f"*kafka.*{theirs}*"])
    assert str(ours) not in result.stdout.str()
    assert str(ours) in kept.read_text()
    assert str(theirs) not in kept.read_text()
    assert "hunter2" not in kept.read_text()
