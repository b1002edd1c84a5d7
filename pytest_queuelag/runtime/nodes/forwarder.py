"""Forwards ports of loopback to a node's container, as Docker's own proxy does on the engine's host.

Usage: forwarder.py ADDRESS PORT:NODE_PORT... It runs as a script, and imports only the standard library.
"""

import socket
import sys
import threading
from contextlib import suppress


def serve(listener: socket.socket, node: tuple[str, int]) -> None:
    while True:
        with suppress(ConnectionError):
            threading.Thread(target=forward, args=(listener.accept()[0], node)).start()


def forward(client: socket.socket, node: tuple[str, int]) -> None:
    with client, suppress(OSError), socket.create_connection(node, timeout=5) as upstream:
        upstream.settimeout(None)
        replies = threading.Thread(target=copy, args=(upstream, client))
        replies.start()
        copy(client, upstream)
        replies.join()


def copy(source: socket.socket, sink: socket.socket) -> None:
    """Copies one direction of a connection, and passes on its end. An error ends both directions."""
    try:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    pairs = [pair.split(":") for pair in sys.argv[2:]]
    listeners = {int(inner): socket.create_server(("127.0.0.1", int(outer))) for outer, inner in pairs}
    for port, listening in listeners.items():
        threading.Thread(target=serve, args=(listening, (sys.argv[1], port))).start()
