"""The options that locust gains. Each can also stand in locust.conf."""

from typing import Any

from ..runtime.nodes.base import LOOPBACK
from ..settings import Settings

WORKERS_WAIT = 300


def add_options(parser: Any) -> None:
    def add(flag: str, help: str, **how: object) -> None:
        """Adds an option that the web form does not show."""
        parser.add_argument(flag, help=help, include_in_web_ui=False, **how)

    def add_field(flag: str, help: str, *, default: str | None = "", **how: object) -> None:
        """Adds an option that is also a field of the web form, and a variable such as QUEUELAG_QUEUE_OPTIONS."""
        variable = "QUEUELAG_" + flag.removeprefix("--").replace("-", "_").upper()
        parser.add_argument(flag, help=help, default=default, env_var=variable, **how)

    add_field("--queue", "the queue or topic whose lag counts")
    add_field("--group", "the consumer group whose lag counts")
    add_field("--queue-options", "as for attach(), such as kind=celery,task=shop.store", metavar="NAME=VALUE,...")
    add_field(
        "--expect",
        "a check such as drains_within=20s; give it once for each (default: lag_bounded)",
        default=None,
        action="append",
        metavar="CHECK",
    )
    add_field(
        "--simulate", "simulated consumers, such as 4x10ms; the queue is made if it is missing", metavar="COUNTxTIME"
    )
    parser.add_argument("--stop-early", help="end the run once a check is certain to fail", action="store_true")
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
