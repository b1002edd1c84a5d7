"""An ordinary consumer. It gets the brokers' addresses, the topic and the group from three variables."""

import os
import signal
import sys
import time

from kafka import KafkaConsumer
from kafka.errors import KafkaError

signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # leaves the group, so that another copy takes over at once
with KafkaConsumer(
    os.environ["QUEUELAG_QUEUE"],
    bootstrap_servers=os.environ["QUEUELAG_BOOTSTRAP_SERVERS"].split(","),
    group_id=os.environ["QUEUELAG_GROUP"],
    auto_offset_reset="earliest",  # by default, a new group skips the records that are already there
    enable_auto_commit=False,
) as consumer:
    while True:
        try:  # A poll returns once it has records. kafka-python 3.0 can hang for good if one times out in a rebalance.
            for records in consumer.poll(timeout_ms=3_600_000, max_records=10).values():
                time.sleep(0.02 * len(records))  # the work
            consumer.commit()
        except KafkaError as error:
            print(f"trying again after {error!r}")
            time.sleep(1)
