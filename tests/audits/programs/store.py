"""The client of the store in which the audited consumers keep their results, and the switch for their bugs."""

import json
import os
import socket
import time

BUG = os.environ.get("BUG", "")
WORK = 0.01
_connection = None


def order_in(body):
    """Raises ValueError for a body that is no order."""
    return json.loads(body)["order"]


def process(order):
    """Does the work, and stores its result once. It tries again for as long as the store is down."""
    global _connection
    time.sleep(WORK)
    while True:
        try:
            _connection = _connection or socket.create_connection(("127.0.0.1", int(os.environ["STORE_PORT"])), 5)
            _connection.sendall(f"{'add' if BUG == 'not_idempotent' else 'put'} {order}\n".encode())
            if not _connection.recv(16):
                raise ConnectionResetError("the store closed the connection")
            return
        except OSError as error:
            print(f"{type(error).__name__}: {error}", flush=True)
            if BUG != "keeps_a_dead_connection":
                _connection = None
            if BUG == "swallows_store_errors":
                return
            if BUG == "crashes_without_the_store":
                raise
            time.sleep(0.3)
