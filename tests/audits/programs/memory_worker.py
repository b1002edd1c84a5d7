"""A consumer of the in-memory broker that passes the audit, unless BUG names one of its bugs."""

import os
import sys
from pathlib import Path

from store import BUG, order_in, process

sys.path.append(str(Path(__file__).parents[2] / "support/programs"))
from memory_consumer import consume


def handle(body):
    try:
        process(order_in(body))
    except ValueError:
        if BUG == "crashes_on_bad_json":
            raise


if BUG == "never_reconnects":
    os.environ["FRAGILE"] = "1"
consume(lambda: handle)
