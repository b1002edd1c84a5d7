"""An AMQP consumer for an image that has only Python. It sends each message's tag to the echo server at ECHO."""

import os
import socket
import struct
from urllib.parse import urlsplit

url = urlsplit(os.environ["QUEUELAG_URL"])
broker = socket.create_connection((url.hostname, url.port)).makefile("rwb")
echo = socket.create_connection(os.environ["ECHO"].split(":"))


def text(value, size=1):
    return len(value).to_bytes(size) + value.encode()


def send(channel, group, method, arguments):
    payload = struct.pack(">HH", group, method) + arguments
    broker.write(struct.pack(">BHI", 1, channel, len(payload)) + payload + b"\xce")
    broker.flush()


def next_method():
    while True:
        kind, _, size = struct.unpack(">BHI", broker.read(7))
        payload = broker.read(size + 1)
        if kind == 1:
            return payload


broker.write(b"AMQP\0\0\x09\x01")
broker.flush()
next_method()
send(0, 10, 11, bytes(4) + text("PLAIN") + text(f"\0{url.username}\0{url.password}", 4) + text("en_US"))
next_method()
send(0, 10, 31, struct.pack(">HIH", 1, 2**17, 0))  # tune-ok
for request in [
    (0, 10, 40, text("/") + bytes(2)),  # connection.open
    (1, 20, 10, bytes(1)),  # channel.open
    (1, 60, 10, struct.pack(">IHB", 0, 7, 0)),  # basic.qos
    (1, 60, 20, bytes(2) + text(os.environ["QUEUELAG_QUEUE"]) + text("c") + bytes(5)),  # basic.consume
]:
    send(*request)
    next_method()
while True:
    tag = next_method()[6:14]
    echo.sendall(tag.hex().encode() + b"\n")
    echo.recv(100)
    send(1, 60, 80, tag + bytes(1))
