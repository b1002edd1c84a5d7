"""Auto-commits, and starts a new group at the end, as most do. Logs each order and when it began."""

import json
import os
import signal
import sys
import time

from confluent_kafka import Consumer

consumer = Consumer(
    {
        "bootstrap.servers": os.environ["QUEUELAG_BOOTSTRAP_SERVERS"],
        "group.id": os.environ["QUEUELAG_GROUP"],
        "group.protocol": sys.argv[1],
        "auto.commit.interval.ms": sys.argv[2],
        **dict(setting.split("=") for setting in sys.argv[3:]),
    }
)
consumer.subscribe([os.environ["QUEUELAG_QUEUE"]])
stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
with open(os.environ["OWN_LOG"], "a", buffering=1) as log:
    while not stopping:
        if (message := consumer.poll(0.1)) and not message.error():
            print(json.loads(message.value())["order"], time.monotonic(), file=log)
            time.sleep(0.01)
consumer.close()
