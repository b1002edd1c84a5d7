"""The broker's password is in no output."""

import gzip
import subprocess
from contextlib import suppress
from urllib.parse import quote, urlsplit

import psutil
import pytest

from pytest_queuelag.waiting import wait_for
from tests.support.locust_command import LOCUSTFILES
from tests.support.sessions import Session

PASSWORD = "Hunt3r@sw0rd/f1sh%qu1z"
PIECES = [b"Hunt3r", b"sw0rd", b"f1sh", b"qu1z"]  # whatever is done to the signs between them

TESTS = """
    def test_fails(rabbitmq_cluster, queuelag, queuelag_settings):
        orders, url = rabbitmq_cluster.queue("orders"), rabbitmq_cluster.url
        run = queuelag.run(orders, steady(20, "0.5s"), Command([sys.executable, "consumer.py"]), drain=0)
        run.expect(checks.lag_below(2))

    def test_a_consumer_that_dies(rabbitmq_cluster, queuelag):
        queuelag.run(rabbitmq_cluster.queue("orders"), steady(20, "0.5s"), Command(["sh", "-c", "env; exit 1"]))

    def test_the_broker_refuses(rabbitmq_cluster):
        rabbitmq_cluster.queue("orders", arguments={"x-max-length": "plenty"})

    def test_the_broker_lacks_it(rabbitmq_cluster):
        import pika
        rabbitmq_cluster.admin.call(pika.spec.Queue.Declare(queue="missing", passive=True))
"""
CONSUMER = """
import os, pika
parameters = pika.URLParameters(os.environ["QUEUELAG_URL"])
print("connecting to", os.environ["QUEUELAG_URL"], "with", parameters.credentials.password)
channel = pika.BlockingConnection(parameters).channel()
channel.basic_consume(os.environ["QUEUELAG_QUEUE"], lambda *_: None)
channel.start_consuming()
"""


@pytest.fixture
def url(rabbitmq_cluster):
    def api(method, *path, **body):
        rabbitmq_cluster.admin.ask(lambda api: api.request(method, *path, body=body or None))

    api("PUT", "users", "shop", password=PASSWORD, tags="administrator")
    api("PUT", "permissions", "/", "shop", configure=".*", write=".*", read=".*")
    yield f"amqp://shop:{quote(PASSWORD, safe='')}@127.0.0.1:{urlsplit(rabbitmq_cluster.url).port}/%2F"
    api("DELETE", "users", "shop")


def test_no_terminal_log_report_recording_or_command_line_has_it(rabbitmq_cluster, url, tmp_path):
    rabbitmq_cluster.queue("watched")
    command_lines = set()

    def finish(session):
        def ended():
            for process in session.processes():
                with suppress(psutil.Error):
                    command_lines.add(" ".join(process.cmdline()))
            return session.process.poll() is not None

        wait_for("it to end", ended, timeout=120, interval=0.1)
        return session.exit_code()

    with Session(tmp_path, TESTS, QUEUELAG_RABBITMQ_URL=url, QUEUELAG_URL=url) as session:
        (tmp_path / "consumer.py").write_text(CONSUMER)
        verbose = ("-vv", "--showlocals", "--log-level=DEBUG", "--junitxml=junit.xml", "-o", "junit_logging=all")
        session.start(*verbose, "--pdb", stdin=subprocess.PIPE)
        with session.process.stdin as keyboard:
            keyboard.write(b"p locals()\nc\n" * 4)
        assert finish(session) == 1
        locust = (
            "--headless --queue other --simulate 1x1ms -t 1s --expect nothing_lost --loglevel DEBUG --html out.html"
        )
        assert finish(session.start("-f", LOCUSTFILES / "steady.py", *locust.split(), module="locust")) == 0
        assert finish(session.start("watch", "--queue=watched", "--duration=1s", module="pytest_queuelag.cli")) == 3

    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    files |= {path: gzip.decompress(data) for path, data in files.items() if path.suffix == ".gz"}
    assert {".gz", ".html", ".json", ".csv", ".log", ".xml", ".md"} <= {path.suffix for path in files}
    assert any(b"connecting to amqp://shop:***@" in data for data in files.values())
    assert "4 failed" in session.output
    assert any("consumer.py" in line for line in command_lines)
    outputs = {**files, "command lines": "\n".join(command_lines).encode()}
    assert [name for name, data in outputs.items() if any(piece in data for piece in PIECES)] == []
