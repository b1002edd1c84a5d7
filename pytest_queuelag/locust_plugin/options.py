"""The options that locust gains. Each can also stand in locust.conf."""

import re
from argparse import ArgumentTypeError
from functools import partial
from pathlib import Path
from typing import Any

from ..files import read_text
from ..runtime.nodes.base import LOOPBACK
from ..settings import Settings

WORKERS_WAIT = 300
MAX_CONFIG_SIZE = 16 * 2**20


def add_options(parser: Any) -> None:
    def add(flag: str, help: str, **how: object) -> None:
        """Adds an option that the web form does not show."""
        parser.add_argument(flag, help=help, include_in_web_ui=False, **how)

    def add_field(flag: str, help: str, *, default: str | None = "", **how: object) -> None:
        """Adds an option that is also a field of the web form, and a variable such as QUEUELAG_QUEUE_OPTIONS."""
        variable = "QUEUELAG_" + flag.removeprefix("--").replace("-", "_").upper()
        parser.add_argument(
            flag, help=help, default=default, env_var=variable, type=partial(_given_once, parser, flag), **how
        )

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
    add("--may-fail", "the messages that are meant to fail: a share such as 2%%, or a type", metavar="SHARE|TYPE")
    add("--messages", "a size in bytes, or a JSON or JSON Lines file", metavar="SIZE|FILE")
    add(
        "--enqueues",
        "the name of a request that puts one message in the queue; give it once for each",
        action="append",
        type=partial(_given_once, parser, "--enqueues"),
        metavar="NAME",
    )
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


def _given_once(parser: Any, flag: str, value: str) -> str:
    """Refuses a value from a configuration file that has several lines for the option. locust keeps only the last."""
    key = flag.removeprefix("--")
    for source, settings in parser.get_source_to_settings_dict().items():
        path = Path(source.partition("config_file|")[2])
        if settings.keys() & {key, flag} and path.is_file() and path.suffix != ".toml":
            text = read_text("--config", path, MAX_CONFIG_SIZE)
            lines = re.findall(rf"^[ \t]*(?:--)?{key}[ \t]*[=: \t](.*?)(?:\s[#;].*)?$", text, re.MULTILINE)
            if len(values := dict.fromkeys(line.strip(" \t[]") for line in lines)) > 1:
                lists = dict.fromkeys(("expect", "enqueues"), f"[{', '.join(values)}]")
                lists["queue-options"] = ",".join(values)
                remedy = f"Write one line: {key} = {lists[key]}" if key in lists else "A run has one: remove the others"
                raise ArgumentTypeError(
                    f"{path} has {len(lines)} lines for {key}, and only the last would count. {remedy}"
                )
    return value
