"""Sound consumers and consumers with one latent bug, and the audit of each."""

import socketserver
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pytest_queuelag import SCENARIOS, Command

PROGRAMS = Path(__file__).parent / "programs"
RATE = 40


class Bug(NamedTuple):
    kind: str
    name: str
    fails: dict[str, str]  # each scenario that must fail, with the code of its cause


LOST_CONNECTION = {"connections_cut": "consumers_gone", "leader_lost": "consumers_gone"}
BUGS = [
    Bug("rabbitmq", "acks_first", {"consumer_killed": "acks_before_work"}),
    Bug("rabbitmq", "never_reconnects", LOST_CONNECTION),
    Bug("rabbitmq", "gives_up_quietly", LOST_CONNECTION),
    Bug("rabbitmq", "no_prefetch_limit", {"cold_start": "unbounded_memory"}),
    Bug("rabbitmq", "prefetch_of_one", {"slow_network": "prefetch_too_low"}),
    Bug("rabbitmq", "not_idempotent", {"duplicates": "not_idempotent"}),
    Bug("rabbitmq", "crashes_on_bad_json", {"malformed": "consumers_gone"}),
    Bug("rabbitmq", "never_answers_bad_json", {"malformed": "ack_leak"}),
    Bug("rabbitmq", "swallows_store_errors", {"dependency_down": "messages_dropped"}),
    Bug("rabbitmq", "crashes_without_the_store", {"dependency_down": "consumers_gone"}),
    Bug("rabbitmq", "keeps_a_dead_connection", {"dependency_down": "consumers_gone"}),
    Bug("rabbitmq", "publishes_on_its_connection", {"alarm": "consumer_blocked"}),
    Bug("rabbitmq", "stale_lock_file", {"consumer_killed": "consumers_gone"}),
    Bug("kafka", "starts_at_the_end", {"cold_start": "started_at_the_end"}),
    Bug("kafka", "commits_ahead", {"consumer_killed": "acks_before_work"}),
    Bug("kafka", "retries_bad_json_for_ever", {"malformed": "poison_loop"}),
    Bug("kafka", "unbounded_inbox", {"cold_start": "unbounded_memory"}),
    Bug("kafka", "loses_its_inbox_on_sigterm", {"deploy": "lost_at_shutdown", "consumer_killed": "acks_before_work"}),
    Bug("celery", "acks_early", {"consumer_killed": "acks_before_work"}),
]


class Store(socketserver.ThreadingTCPServer):
    """Keeps an order for each line "add N", and for each "put N" unless it has that order already."""

    daemon_threads = True

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                verb, order = line.split()
                with self.server.lock:
                    if verb == b"add" or order not in self.server.known:
                        self.server.known.add(order)
                        self.server.orders.append(int(order))
                self.wfile.write(b"ok")

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.orders, self.known, self.lock = [], set(), threading.Lock()

    def handle_error(self, *_):
        """A killed consumer resets its connection."""


@contextmanager
def store():
    with Store() as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()


def audit(queuelag, cluster, kind, bug, folder, scenarios=SCENARIOS, **more):
    """Returns the result, whether or not it passed."""
    argv, options = [sys.executable, f"{kind.removesuffix('mq')}_worker.py"], {}
    if kind == "celery":
        argv = [sys.executable, "-m", "celery", "-A", "celery_worker", "worker", "-c", "1", "--without-mingle"]
        options = {"kind": "celery", "task": "shop.store"}
    with store() as server:
        proxy = queuelag.proxy(*server.server_address, name="the store")
        consumer = Command(argv, cwd=PROGRAMS, env={"BUG": bug, "STORE_PORT": proxy.port, "STATE": folder})
        try:
            return queuelag.audit(
                cluster.queue("orders", **options),
                consumer,
                RATE,
                scenarios,
                messages=lambda n: {"order": n},
                witness=lambda: list(server.orders),
                **more,
            )
        except AssertionError as error:
            if not hasattr(error, "audit"):
                raise
            return error.audit
