"""Consumes a topic, from the broker that its argument names."""

import sys

from kafka import KafkaConsumer

consumer = KafkaConsumer("orders", bootstrap_servers=sys.argv[1], group_id="workers", enable_auto_commit=False)
while True:
    if consumer.poll(timeout_ms=3_600_000):  # kafka-python 3.0 can hang for good if a poll times out in a rebalance
        consumer.commit()
