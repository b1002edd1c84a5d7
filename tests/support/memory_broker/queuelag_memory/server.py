"""The server: `server.py PORT`, with its password in the file `password`. It imports little, to start quickly.

A request is one line of JSON, `[command, *arguments]`. Every command but `ack` and `reject` gets a line in reply.
"""

import json
import sys
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

from store import Store

NO_REPLY = ("ack", "reject")


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 256

    def __init__(self, port, password):
        super().__init__(("127.0.0.1", port), Session)
        self.password = password
        self.store = Store("journal")
        self.changed = threading.Condition()  # held while a command runs
        self.alarm = False


class Session(StreamRequestHandler):
    """One client's connection. What the client has taken and not settled is delivered again when it ends."""

    disable_nagle_algorithm = True

    def handle(self):
        self.store, self.queue, self.held = self.server.store, None, {}
        try:
            with suppress(OSError):
                if self.rfile.readline().strip().decode() != self.server.password:
                    self._reply({"error": "wrong password"})
                    return
                self._reply({"result": None})
                for line in self.rfile:
                    if line.endswith(b"\n"):  # or the client died while it wrote
                        self._serve(*json.loads(line))
        finally:
            with self.server.changed:
                for id in sorted(self.held, reverse=True):
                    self.do_reject(id, requeue=True)
                if self.queue:
                    self.queue.consumers -= 1

    def do_declare(self, name, options):
        self.store.declare(name, options)

    def do_delete(self, name):
        self.store.delete(name)

    def do_purge(self, name):
        self.store.purge(self.store.queues[name])

    def do_names(self):
        return list(self.store.queues)

    def do_describe(self, name):
        return self.store.queues[name].describe()

    def do_peek(self, name):
        queue = self.store.queues[name]
        return [queue.messages[id] for id in queue.ready]

    def do_set_alarm(self, raised):
        self.server.alarm = raised

    def do_has_alarm(self):
        return self.server.alarm

    def do_publish(self, name, messages):
        """Returns whether each message was accepted, or None under an alarm."""
        if self.server.alarm:
            return None
        accepted = [self.store.publish(self.store.queues[name], message) for message in messages]
        self.server.changed.notify_all()
        return accepted

    def do_subscribe(self, name):
        self.queue = self.store.queues[name]
        self.queue.consumers += 1

    def do_take(self, timeout):
        if not self.server.changed.wait_for(lambda: self.queue.ready, timeout):
            if self.store.queues.get(self.queue.name) is not self.queue:
                raise KeyError(self.queue.name)
            return None
        id, message = self.store.take(self.queue)
        self.held[id] = message
        return id, message

    def do_ack(self, id):
        if self.held.pop(id, None):
            self.store.ack(self.queue, id)

    def do_reject(self, id, requeue):
        if self.held.pop(id, None):
            self.store.reject(self.queue, id, requeue)
            self.server.changed.notify_all()

    def _serve(self, command, *arguments):
        with self.server.changed:
            try:
                reply = {"result": getattr(self, f"do_{command}")(*arguments)}
            except KeyError as missing:
                reply = {"error": f"there is no queue {missing}"}
        if command not in NO_REPLY:
            self._reply(reply)

    def _reply(self, reply):
        self.wfile.write(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    with open("password") as file:
        server = Server(int(sys.argv[1]), file.read())
    print(f"listening on port {sys.argv[1]}", flush=True)
    server.serve_forever()
