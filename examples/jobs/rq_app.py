"""An RQ job. TASK_SECONDS=0.5 makes it slow."""

import os
import time


def store(order):
    time.sleep(float(os.environ.get("TASK_SECONDS", "0.01")))
    with open(os.environ["STORED"], "a") as stored:
        print(order, file=stored)
