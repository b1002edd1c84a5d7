"""Plain sockets on loopback."""

import socket
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer

LOOPBACK = "127.0.0.1"
TIMEOUT = 20


def connect(port):
    return socket.create_connection((LOOPBACK, port), TIMEOUT)


def read_to_the_end(connection):
    return b"".join(iter(lambda: connection.recv(2**16), b""))


def answer_to(port, request):
    """What a new client gets: some bytes, or the name of the error."""
    try:
        with connect(port) as client:
            client.sendall(request)
            return client.recv(100)
    except OSError as error:
        return type(error).__name__


class _Echo(StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(line)


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, *_):
        """Its connections are reset on purpose."""


@contextmanager
def echo_server():
    """The port of a server that returns each line."""
    with _Server((LOOPBACK, 0), _Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
