"""An ordinary consumer. It gets the brokers' addresses, the topic and the group from three variables."""

import os
import time

from kafka import KafkaConsumer

consumer = KafkaConsumer(
    os.environ["QUEUELAG_QUEUE"],
    bootstrap_servers=os.environ["QUEUELAG_BOOTSTRAP_SERVERS"].split(","),
    group_id=os.environ["QUEUELAG_GROUP"],
    enable_auto_commit=False,
)
while True:
    if batches := consumer.poll(timeout_ms=200, max_records=10):
        for records in batches.values():
            time.sleep(0.02 * len(records))  # the work
        consumer.commit()
