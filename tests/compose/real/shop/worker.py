"""Consumes a stream of Redis, at the address that three separate variables give."""

import os
from contextlib import suppress

import redis

password = os.environ["REDIS_PASSWORD"]
print("connecting with", password, flush=True)
server = redis.Redis(os.environ["REDIS_HOST"], int(os.environ["REDIS_PORT"]), password=password)
with suppress(redis.ResponseError):
    server.xgroup_create("orders", "workers", "0", mkstream=True)
while True:
    for _, entries in server.xreadgroup("workers", os.uname().nodename, {"orders": ">"}, count=1, block=1000):
        server.xack("orders", "workers", entries[0][0])
