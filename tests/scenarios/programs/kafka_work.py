"""The flags and the handler that the Python consumers of Kafka share."""

import argparse
import json
import os
import signal
import sys
import time

SERVERS, TOPIC, GROUP = (os.environ[f"QUEUELAG_{name}"] for name in ("BOOTSTRAP_SERVERS", "QUEUE", "GROUP"))
BAD = 81  # the id of the record that the handler cannot process

parser = argparse.ArgumentParser()
parser.add_argument("--settings", type=json.loads, default={}, help="of the client")
parser.add_argument("--work", type=float, default=0.002, help="seconds for a record")
parser.add_argument("--computes", action="store_true", help="the work is on the CPU")
parser.add_argument("--remembers", action="store_true", help="each record is kept, and slows the next")
parser.add_argument("--bad", choices=["raises", "hangs", "times_out"], help="what the bad record does to the handler")
parser.add_argument("--log", help="a file for the id of each record that is done")
parser.add_argument("--batch", type=int, default=10, help="the most records in a poll")
parser.add_argument("--style", default="", help="how the program's loop is written")
parser.add_argument("--staggered", action="store_true", help="every copy but the first starts a second late")
flags = parser.parse_args()
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
remembered = []
if flags.staggered:
    try:
        os.mkdir("first")
    except FileExistsError:
        time.sleep(1)


def handle(value):
    number = json.loads(value)["n"]
    if number == BAD and flags.bad:
        time.sleep({"raises": 0, "hangs": 600, "times_out": 0.5}[flags.bad])
        raise ValueError(f"cannot process {number}")
    if flags.remembers:
        remembered.append(b"x" * 100_000)
    if flags.computes:
        until = time.thread_time() + flags.work
        while time.thread_time() < until:
            sum(range(1000))
    else:
        time.sleep(flags.work + 0.0002 * len(remembered))
    if flags.log:
        with open(flags.log, "a") as log:
            print(number, file=log)
