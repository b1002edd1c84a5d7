"""The options that locust gains. Each can also stand in locust.conf."""

from typing import Any

from ..runtime.nodes.base import LOOPBACK
from ..settings import Settings

WORKERS_WAIT = 300


def add_options(parser: Any) -> None:
    def add(flag: str, help: str, *, in_form: bool = False, **how: object) -> None:
        parser.add_argument(flag, help=help, include_in_web_ui=in_form, **how)

    add("--queue", "the queue or topic whose lag counts", in_form=True, default="", env_var="QUEUELAG_QUEUE")
    add("--group", "the consumer group whose lag counts", in_form=True, default="", env_var="QUEUELAG_GROUP")
    add(
        "--queue-options",
        "as for attach(), such as kind=celery,task=shop.store",
        in_form=True,
        default="",
        metavar="NAME=VALUE,...",
        env_var="QUEUELAG_QUEUE_OPTIONS",
    )
    add(
        "--expect",
        "a check such as drains_within=20s; give it once for each (default: lag_bounded)",
        in_form=True,
        action="append",
        metavar="CHECK",
        env_var="QUEUELAG_EXPECT",
    )
    add(
        "--simulate",
        "simulated consumers, such as 4x10ms; the queue is made if it is missing",
        in_form=True,
        default="",
        metavar="COUNTxTIME",
        env_var="QUEUELAG_SIMULATE",
    )
    add("--stop-early", "end the run once a check is certain to fail", in_form=True, action="store_true")
    add("--drain", "how long to wait for the backlog after the load", metavar="DURATION")
    add("--messages", "a size in bytes, or a JSON Lines file", metavar="SIZE|FILE")
    add("--enqueues", "the name of the request that puts one message in the queue", metavar="NAME")
    add("--broker-url", "the broker, where --host is your API", metavar="URL", env_var="QUEUELAG_URL")
    add(
        "--management-url",
        "RabbitMQ's management API, if not at the usual port",
        default="",
        metavar="URL",
        env_var="QUEUELAG_RABBITMQ_MANAGEMENT_URL",
    )
    add("--output", "the folder for reports", default=Settings().output, metavar="FOLDER", env_var="QUEUELAG_OUTPUT")
    add("--metrics", "serve Prometheus metrics here", default="", metavar="[HOST:]PORT", env_var="QUEUELAG_METRICS")
    # locust would listen on all interfaces, where anyone could start load, or join as a worker and get the password.
    parser.set_defaults(web_host=LOOPBACK, master_bind_host=LOOPBACK, expect_workers_max_wait=WORKERS_WAIT)
