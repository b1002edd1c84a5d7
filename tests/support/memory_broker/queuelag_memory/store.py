"""The server's queues. Each change is also appended to a journal, so that a killed server returns with its data."""

import json
from collections import Counter, deque


class StoredQueue:
    def __init__(self, name, options):
        self.name = name
        self.options = options
        self.messages = {}  # by id, ready or in flight
        self.ready = deque()  # ids
        self.deliveries = Counter()  # by id
        self.consumers = self.acknowledged = self.redelivered = 0

    def describe(self):
        return {
            "options": self.options,
            "total": len(self.messages),
            "ready": len(self.ready),
            "consumers": self.consumers,
            "acknowledged": self.acknowledged,
            "redelivered": self.redelivered,
        }


class Store:
    def __init__(self, path):
        self.queues = {}
        self._last_id = 0
        self._journal = open(path, "a+b", buffering=0)  # noqa: SIM115
        with open(path, "rb") as lines:
            whole = [line for line in lines if line.endswith(b"\n")]  # a kill may have cut the last one short
        self._journal.truncate(sum(map(len, whole)))
        for line in whole:
            self._apply(*json.loads(line))
        for queue in self.queues.values():
            queue.ready.extend(queue.messages)

    def declare(self, name, options):
        self._change("declare", name, options)

    def delete(self, name):
        if name in self.queues:
            self.queues[name].ready.clear()
            self._change("delete", name)
        if not self.queues:
            self._journal.truncate(0)

    def purge(self, queue):
        while queue.ready:
            self._change("remove", queue.name, queue.ready.popleft())

    def publish(self, queue, message):
        """Returns whether the queue accepted the message. The length limit counts ready messages, as on RabbitMQ."""
        limit = queue.options["max_length"]
        if limit is not None and len(queue.ready) >= limit:
            if queue.options["overflow"] == "reject-publish":
                return False
            self._dead_letter(queue, queue.ready.popleft(), "maxlen")
        self._change("add", queue.name, self._last_id + 1, message)
        queue.ready.append(self._last_id)
        return True

    def take(self, queue):
        id = queue.ready.popleft()
        queue.deliveries[id] += 1
        if queue.deliveries[id] > 1:
            queue.redelivered += 1
        return id, queue.messages[id]

    def ack(self, queue, id):
        if self._exists(queue):
            self._change("ack", queue.name, id)

    def reject(self, queue, id, requeue):
        if not self._exists(queue):
            return
        limit = queue.options["delivery_limit"]
        if not requeue:
            self._dead_letter(queue, id, "rejected")
        elif limit is not None and queue.deliveries[id] > limit:
            self._dead_letter(queue, id, "delivery_limit")
        else:
            queue.ready.appendleft(id)

    def _exists(self, queue):
        """Whether a consumer's queue is still there. It may have been deleted, and its name used again."""
        return self.queues.get(queue.name) is queue

    def _dead_letter(self, queue, id, reason):
        message = queue.messages[id]
        dead = {**message, "headers": {**message["headers"], "x-first-death-reason": reason}}
        for name in queue.options["dead_letters"]:
            if name in self.queues:
                self.publish(self.queues[name], dead)
        self._change("remove", queue.name, id)

    def _change(self, *change):
        self._journal.write(json.dumps(change).encode() + b"\n")
        self._apply(*change)

    def _apply(self, *change):
        match change:
            case "declare", name, options:
                self.queues[name] = StoredQueue(name, options)
            case "delete", name:
                del self.queues[name]
            case "add", name, id, message:
                self.queues[name].messages[id] = message
                self._last_id = id
            case ("ack" | "remove") as how, name, id:
                queue = self.queues[name]
                del queue.messages[id], queue.deliveries[id]
                if how == "ack":
                    queue.acknowledged += 1
