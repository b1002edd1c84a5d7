"""Consumes from the in-memory broker, and prints each body. It connects again after an error, unless FRAGILE is set.

With ECHO, it sends each message to the echo server at that port. With DIRECT, it ignores the port in QUEUELAG_URL.
That port is in hexadecimal, so that the run does not replace it with the relay's.
"""

import json
import os
import socket
import time
from urllib.parse import urlsplit


def connect(host, port):
    connection = socket.create_connection((host, port), 30)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection.makefile("rw", 1)


def call(server, line):
    print(line, file=server, flush=True)
    if not (reply := server.readline()):
        raise ConnectionError("closed")
    return reply


def consume(new_handler, errors=OSError, *, whole_message=False):
    url = urlsplit(os.environ["QUEUELAG_URL"])
    while True:
        try:
            handle = new_handler()
            with connect(url.hostname, int(os.environ.get("DIRECT", hex(url.port)), 16)) as broker:
                call(broker, url.password)
                call(broker, json.dumps(["subscribe", os.environ["QUEUELAG_QUEUE"]]))
                while True:
                    if taken := json.loads(call(broker, '["take", 0.1]'))["result"]:
                        handle(taken[1] if whole_message else taken[1]["body"])
                        print(json.dumps(["ack", taken[0]]), file=broker, flush=True)
        except errors as error:
            if "FRAGILE" in os.environ:
                raise
            print(type(error).__name__)
            time.sleep(0.05)


def echoing():
    server = connect("127.0.0.1", int(os.environ["ECHO"]))
    return lambda body: print(call(server, body))


if __name__ == "__main__":
    consume(echoing if "ECHO" in os.environ else lambda: print)
