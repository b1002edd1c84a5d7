"""The client of the management API, against a server that describes each request that it gets."""

import base64
import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_queuelag.brokers.rabbitmq.clients.address import NodeAddress
from pytest_queuelag.brokers.rabbitmq.clients.management import Management, NotFound, Refused
from pytest_queuelag.errors import BrokerError
from pytest_queuelag.runtime.nodes.base import free_ports
from tests.support.tcp import LOOPBACK


class Describing(BaseHTTPRequestHandler):
    """A path that ends in a number gets that status."""

    def do_GET(self):
        body, last = self.rfile.read(int(self.headers.get("content-length", 0))), self.path.rpartition("/")[2]
        login = base64.b64decode(self.headers["authorization"].removeprefix("Basic ")).decode()
        self.send_response(int(last) if last.isdecimal() else 200)
        self.send_header("location", "/api/moved")
        self.end_headers()
        self.wfile.write(json.dumps([self.path, login, json.loads(body or "null")]).encode())

    do_PUT = do_GET

    def log_message(self, *_):
        pass


def client(port, scheme="http"):
    return closing(Management(NodeAddress(f"amqp://me:p%E2%82%AC@{LOOPBACK}", f"{scheme}://{LOOPBACK}:{port}")))


@pytest.fixture(scope="module")
def port():
    with ThreadingHTTPServer((LOOPBACK, 0), Describing) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_a_request_has_its_path_query_login_and_body(port):
    with client(port) as api:
        assert api.request("PUT", "queues", "/", "a b", body={"n": 1}, name="^é$") == [
            "/api/queues/%2F/a%20b?name=%5E%C3%A9%24",
            "me:p€",
            {"n": 1},
        ]
        assert api.get("307")[:2] == ["/api/moved", "me:p€"]
        assert api.get("health", "503")[0] == "/api/health/503"


@pytest.mark.parametrize(("status", "kind"), [(401, Refused), (403, Refused), (404, NotFound), (503, BrokerError)])
def test_each_status_has_its_error(port, status, kind):
    with client(port) as api, pytest.raises(BrokerError) as raised:
        api.get(str(status))
    assert raised.type is kind


def test_a_closed_port_and_a_failed_handshake_are_told_apart(port):
    with client(*free_ports(1)) as api, pytest.raises(BrokerError, match="does not answer"):
        api.get("overview")
    with client(port, "https") as api, pytest.raises(BrokerError, match="TLS to"):
        api.get("overview")
