"""`bare.py RATE SECONDS` prints the least share of a core that Python needs to send at a rate and to forward.

One process wakes for each message, sends it and reads the answer. Another forwards both, and a third answers after
1 ms, as a broker would. The first two count. None of them encodes, decodes or records anything.
"""

import os
import select
import socket
import sys
import time

rate, seconds = map(int, sys.argv[1:])


def connection():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return socket.create_connection(server.getsockname()), server.accept()[0]


def send():
    began = time.monotonic()
    for number in range(rate * seconds):
        time.sleep(max(0, began + number / rate - time.monotonic()))
        sender.send(bytes(200))
        sender.recv(4096)


def forward():
    for _ in range(2 * rate * seconds):
        (ready, *_), _, _ = select.select([near, far], [], [], 10)
        (far if ready is near else near).send(ready.recv(4096))


def answer():
    for _ in range(rate * seconds):
        data = broker.recv(4096)
        time.sleep(0.001)
        broker.send(data)


def forked(function):
    if not (pid := os.fork()):
        function()
        os._exit(0)
    return pid


(sender, near), (far, broker) = connection(), connection()
usages = [os.wait4(pid, 0)[2] for pid in [*map(forked, (send, forward, answer))]]
print(sum(usage.ru_utime + usage.ru_stime for usage in usages[:2]) / seconds)
