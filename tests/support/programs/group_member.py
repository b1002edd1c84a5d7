"""Joins a Kafka group with the settings given as name=value, and logs each order. It never leaves the group."""

import json
import os
import sys

from confluent_kafka import Consumer

consumer = Consumer(
    {
        "bootstrap.servers": os.environ["QUEUELAG_BOOTSTRAP_SERVERS"],
        "group.id": os.environ["QUEUELAG_GROUP"],
        "auto.commit.interval.ms": 200,
        **dict(setting.split("=") for setting in sys.argv[1:]),
    }
)
consumer.subscribe([os.environ["QUEUELAG_QUEUE"]], on_assign=lambda *_: print("assigned"))
print("started")
with open(os.environ["OWN_LOG"], "a", buffering=1) as log:
    while True:
        if (message := consumer.poll(0.1)) and not message.error():
            print(json.loads(message.value()), file=log)
