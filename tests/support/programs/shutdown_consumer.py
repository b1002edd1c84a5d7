"""A consumer of the in-memory broker. It logs each id with its version, and shuts down as its first argument says.

graceful   finishes the message in hand on SIGTERM
buffering  acknowledges at once, writes each result five messages later, and is ended by SIGTERM
deaf       ignores SIGTERM
"""

import os
import signal
import sys
import time

from queuelag_memory.clients import MemoryEndpoint

style, version = sys.argv[1:]
stopping, buffer = [], []
if style != "buffering":
    signal.signal(signal.SIGTERM, lambda *_: style == "deaf" or stopping.append(True))
time.sleep(float(os.environ.get("START_UP", "0")))
endpoint = MemoryEndpoint(os.environ["QUEUELAG_URL"], os.environ["QUEUELAG_QUEUE"])
receivers = [endpoint.receiver(1) for _ in range(int(os.environ.get("SUBSCRIPTIONS", "1")))]
with open(os.environ["OWN_LOG"], "a", buffering=1) as log:
    while not stopping:
        for receiver in receivers:
            if (delivery := receiver.take(0.05)) is None:
                continue
            buffer.append(delivery.id)
            if len(buffer) > (5 if style == "buffering" else 0):
                print(buffer.pop(0), version, file=log)
            receiver.ack(delivery)
for receiver in receivers:
    receiver.close()
