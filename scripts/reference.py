"""Prints docs/reference/api.md, from the code."""

import ast
import inspect
import re
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path

import typer.main

import pytest_queuelag
from pytest_queuelag import Queuelag, UsageError, checks, errors
from pytest_queuelag import importers as series
from pytest_queuelag.analysis.baseline import file as baseline_file
from pytest_queuelag.analysis.measures.messages.account.ids import MessageIdLists
from pytest_queuelag.analysis.measures.messages.backlog import BacklogSummary
from pytest_queuelag.analysis.measures.messages.counts import Counts
from pytest_queuelag.analysis.measures.messages.stage_summary import StageSummary
from pytest_queuelag.analysis.measures.time.dependencies import Dependency, Statement
from pytest_queuelag.analysis.measures.time.profile import ProfileLine
from pytest_queuelag.analysis.measures.time.programs import ConsumerSummary
from pytest_queuelag.analysis.windows import FAULT_KINDS
from pytest_queuelag.brokers import BUILT_IN, cluster_class, message, registered, shape
from pytest_queuelag.brokers.kafka.topology import declaring as kafka
from pytest_queuelag.brokers.kafka.topology.queue import KafkaQueue
from pytest_queuelag.brokers.rabbitmq.cluster import RabbitCluster
from pytest_queuelag.brokers.rabbitmq.topology import definitions
from pytest_queuelag.brokers.rabbitmq.topology.exchange import Exchange
from pytest_queuelag.brokers.rabbitmq.topology.queue import RabbitQueue
from pytest_queuelag.cli import app
from pytest_queuelag.consumers import base as consumers
from pytest_queuelag.frameworks import registry as frameworks
from pytest_queuelag.load import locustfile, message_file, messages, phases, processes, schedule
from pytest_queuelag.recording.entries import Setup
from pytest_queuelag.run import plan
from pytest_queuelag.run.capacity import SearchOptions
from pytest_queuelag.run.live import LiveRun
from pytest_queuelag.settings import Settings

MIB = 2**20
LIMITS = {
    "Rate": f"{phases.MAX_RATE:,} msg/s",
    "Messages in a load": f"{phases.MAX_MESSAGES:,}",
    "Duration of a load": f"{schedule.MAX_DURATION // 86_400} days",
    "A message": f"{message.MAX_SIZE // MIB} MiB",
    "Keys, and types of message": f"{messages.MAX_KEYS:,} and {messages.MAX_TYPES}",
    "Queues in a run": plan.MAX_QUEUES,
    "Partitions of a new topic": f"{kafka.MAX_PARTITIONS:,}",
    "Consumers of a queue": consumers.MAX_COUNT,
    "Nodes": shape.MAX_NODES,
    "Load processes, and a locustfile's users": f"{processes.MAX_PROCESSES} and {locustfile.MAX_USERS:,}",
    "A file of messages": f"{message_file.MAX_FILE_SIZE // MIB} MiB",
    "An export to analyze or replay": f"{series.MAX_SIZE // MIB} MiB",
    "A definitions file": f"{definitions.MAX_FILE_SIZE // MIB} MiB",
    "A baseline": f"{baseline_file.MAX_SIZE // MIB} MiB",
}


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines)


def row(name, thing):
    def bare(parameter):
        default = parameter.default
        if default is not parameter.empty and not re.fullmatch(r"None|True|False|[\d.]+|'.*'|\(\)", repr(default)):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
    if not callable(thing):  # a property
        return f"`{name}`", summary
    parameters = [bare(p) for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    signature = str(inspect.Signature(parameters)).replace("Ellipsis", "...")
    return f"`{name}{signature}`", summary


def members(variable, *classes_and_names):
    """A table of some attributes of classes, as a test calls them on `variable`."""
    pairs = zip(classes_and_names[::2], classes_and_names[1::2], strict=True)
    rows = [row(f"{variable}.{name}", getattr(owner, name)) for owner, names in pairs for name in names.split()]
    return table(("Name", "Does or gives"), rows)


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def fields_of(record):
    return code(field.name for field in fields(record))


def objects():
    """The objects that a test gets, in the order in which it meets them."""
    q = pytest_queuelag
    records = [
        ("`run.counts`", fields_of(Counts)),
        ("`run.ids`", fields_of(MessageIdLists)),
        ("`run.backlog`", fields_of(BacklogSummary)),
        ("`run.time_lag` and the other times", code(["percentile(p)", "max", "count", "resolution"])),
        ("Each of `run.consumers`", fields_of(ConsumerSummary)),
        ("Each of `run.dependencies`", fields_of(Dependency)),
        ("Each of a dependency's `statements`", fields_of(Statement)),
        ("Each of `run.profile`", fields_of(ProfileLine)),
        ("Each of `run.stages`", fields_of(StageSummary)),
        ("`Verdict`, which a `Check` gives", code(["status", "message", "check", "evidence"])),
        ("`Finding`", fields_of(q.Finding)),
        ("`Backlog`", code(["total", "ready", "in_flight", "consumers"])),
        ("`Sample`", code(["at", "total", "ready", "in_flight", "consumers"])),
        ("`Delivery`", code(["body", "text", "json()", "headers", "key", "id", "type", "priority", "partition"])),
        ("`Plan`", fields_of(q.Plan)),
    ]
    return [
        "## `Cluster`",
        "A cluster has `url`, `nodes` and `version`. RabbitMQ adds `management_url` and `prometheus_urls`, Kafka "
        "`bootstrap_servers`, and SQS `endpoint_url`. [Brokers](brokers.md) has each broker's queue options.",
        members(
            "cluster",
            *(q.Cluster, "queue attach memory_alarm disk_alarm quota rolling_restart shovel federate"),
            *(RabbitCluster, "exchange attach_exchange define"),
        ),
        "## `Queue`, `Node`, `Link` and `Proxy`",
        "A queue has `name`, `url`, `group` and `dead_letter`, and a node `name`, `url` and `logs()`. A method that "
        "disturbs something returns a [`Fault`](faults.md).",
        members(
            "queue",
            q.Queue,
            "backlog leader reset remove_members",
            RabbitQueue,
            "purge priority_levels",
            KafkaQueue,
            "with_group",
        ),
        members("exchange", Exchange, "bind"),
        members("node", q.Node, "killed stopped frozen isolated"),
        members("link", q.Link, "cut delayed"),
        members("proxy", q.Proxy, "delayed down"),
        "A `Service`, from `queuelag.service()`, has `url` and `port`.",
        "## `Stack`",
        "What [`queuelag.compose`](compose.md) returns. Its `cluster` is the file's broker.",
        members("stack", q.Stack, "service address logs project"),
        "## `LiveRun`",
        members(
            "live",
            *(LiveRun, "wait wait_until wait_for_recovery end_load sample sent recording scale deploy autoscale"),
            *(LiveRun, "consumers_killed consumers_paused network_delay connections_cut fault"),
        ),
        "## `Recording`",
        "Times are in seconds, rates per second, and `None` is unknown.",
        members(
            "run",
            *(q.Recording, "expect judge verdicts findings queues stages counts ids backlog drain_time throughput"),
            *(q.Recording, "time_lag time_lag_by_partition end_to_end handling_time publish_latency consumers"),
            *(q.Recording, "consumer_seconds requests phases faults alarms blocked events save"),
        ),
        members("Recording", q.Recording, "load"),
        "## `Capacity` and `Scaling`",
        "`capacity()` returns a `Capacity`, and `scaling()` a `Scaling`. [Capacity](capacity.md#reading-the-result) "
        "has their other fields.",
        members("found", q.Capacity, "rate status require expect_headroom"),
        members("curve", q.Scaling, "rates status plateau needed_for estimate_for require"),
        "## `Audit` and `AuditContext`",
        "`queuelag.audit` returns an `Audit`, with `status`, `message`, `pace`, `seconds`, `scenarios` and "
        '`require()`. `result["deploy"]` gives one scenario\'s result. `SCENARIOS` has the built-in scenarios, and '
        "each is a function of an `AuditContext`. [The audit](audit.md) has the rules.",
        members(
            "audit",
            *(q.AuditContext, "pause pace tracks_messages no_loss no_errors load work budget start recover"),
            *(
                q.AuditContext,
                "recover_with_publishers await_commit not_blocked cluster message_size large_backlog may_fail_too",
            ),
        ),
        "## Fields of the results",
        table(("Result", "Fields"), records),
        "## Errors",
        table(
            ("Name", "Means"),
            [(f"`{name}`", inspect.getdoc(getattr(errors, name))) for name in q.__all__ if name in vars(errors)],
        ),
    ]


def locust():
    """The users and the options. Importing locust would have gevent patch this process, so their source is read."""
    folder = Path(pytest_queuelag.__file__).with_name("locust_plugin")
    users = [node for node in ast.parse((folder / "users.py").read_text()).body if isinstance(node, ast.ClassDef)]
    rows = []
    for user in users:
        rows.append((f"`{user.name}`", ast.get_docstring(user).split("\n\n")[0]))
        methods = [node for node in user.body if isinstance(node, ast.FunctionDef) and node.name[0] != "_"]
        for method in methods:
            names = ", ".join(argument.arg for argument in method.args.args[1:])
            rows.append((f"`{user.name}.{method.name}{names and f'({names})'}`", ast.get_docstring(method)))
    calls = [node for node in ast.walk(ast.parse((folder / "options.py").read_text())) if isinstance(node, ast.Call)]
    options = [
        (f"`{call.args[0].value}`", ast.literal_eval([*call.args[1:], *(word.value for word in call.keywords)][0]))
        for call in calls
        if call.args and str(getattr(call.args[0], "value", "")).startswith("--") and _adds_option(call)
    ]
    options = [(flag, meaning.replace("%%", "%")) for flag, meaning in options]  # argparse's escape
    return ["## locust", table(("Name", "Is or does"), rows), table(("Option", "Meaning"), options)]


def _adds_option(call):
    return ast.unparse(call.func) in ("add", "add_field", "parser.add_argument")


def spellings(option):
    if option.param_type_name == "argument":
        return [(option.metavar or option.name).strip("[]").upper()]
    return option.opts


def command(name, parsed):
    rows = [
        (", ".join(f"`{spelling}`" for spelling in spellings(option)), getattr(option, "help", None) or "")
        for option in parsed.params
    ]
    return "\n\n".join([f"### queuelag {name}", parsed.help, *([table(("Argument", "Meaning"), rows)] if rows else [])])


def support():
    """A column for each kind of queue."""
    added = frameworks.registered().keys() - frameworks.BUILT_IN
    clusters = map(cluster_class, BUILT_IN)
    columns = [(cluster, kind) for cluster in clusters for kind in cluster.kinds if kind not in added]
    every_check = {
        "alarm_raised(), no_alarms()": checks.no_alarms(),
        'alarm_raised("disk")': checks.alarm_raised("disk"),
        "overflow_rejected()": checks.overflow_rejected(),
        "dead_lettered()": checks.dead_lettered(),
    }

    def passable(check, cluster, kind):
        setup = Setup(broker="", queue="", phases=(), has_alarms=cluster.has_alarms, lacks=cluster.kinds[kind].lacks)
        with suppress(UsageError):
            return check.require_support(setup) is None

    questions = {
        "`Workers`, `--simulate`": lambda cluster, kind: cluster.kinds[kind].workers,
        "Counts its consumers": lambda cluster, kind: cluster.kinds[kind].counts_consumers,
        "Several nodes": lambda cluster, _: cluster.clustered,
        **{f"`{name}`": partial(passable, check) for name, check in every_check.items()},
        **{
            f"`{fault}()`": lambda cluster, _, fault=fault: fault in cluster.fault_kinds
            for fault in FAULT_KINDS
            if not hasattr(LiveRun, fault) and not fault.startswith(("dependency_", "link_"))
        },
    }
    titles = [f"{cluster.title} `{kind}`" if kind else cluster.title for cluster, kind in columns]
    backlogs = [(title, cluster.kinds[kind].backlog) for title, (cluster, kind) in zip(titles, columns, strict=True)]
    rows = [(label, *("yes" if ask(*column) else "-" for column in columns)) for label, ask in questions.items()]
    return [table(("Queue", "Its backlog"), backlogs), table(("", *titles), rows)]


def page():
    public = {name: getattr(pytest_queuelag, name) for name in pytest_queuelag.__all__ if not name.endswith("User")}
    made_by_users = [name for name in public if inspect.isfunction(public[name])]
    made_by_users += ["Workers", "Command", "Container", "Message", "Output"]
    methods = [name for name, method in vars(Queuelag).items() if inspect.isfunction(method)]
    methods = [name for name in methods if name[0] != "_" and name != "close"]
    added = tuple(f"{name}_" for name in registered() if name not in BUILT_IN)
    settings = [
        (f"`--queuelag-{s.name.replace('_', '-')}`", s.default and f"`{s.default}`", s.metadata["help"])
        for s in fields(Settings)
        if not s.name.startswith(added)
    ]
    sections = [
        "# API",
        "`make reference` writes this page from the code.",
        "## What each broker supports",
        *support(),
        "What a broker lacks raises a `UsageError`. `dead_lettered()` also works on any queue that is given "
        "`dead_letter=`. All other checks, and the consumers' faults, work on every broker.",
        "## Settings",
        "Each is a flag (`--queuelag-kafka-image`), an environment variable (`QUEUELAG_KAFKA_IMAGE`) or an ini key "
        "(`queuelag_kafka_image`). A flag beats the environment, which beats the ini. To compute them, override the "
        "fixture `queuelag_settings`. Put a URL with a password in the environment: other users can see a flag.",
        table(("Flag", "Default", "Meaning"), settings),
        "## The `queuelag` fixture",
        table(("Method", "Does"), [row(name, getattr(Queuelag, name)) for name in methods]),
        "The fixture is a `Queuelag`. The options of [a run](load.md#options-of-a-run) are "
        f"{code(plan.RunOptions.__annotations__)}. Those of [a search](capacity.md#options) are "
        f"{code(SearchOptions.__annotations__)}.",
        "## Load, messages, consumers and brokers",
        table(("Name", "Is"), [row(name, public[name]) for name in sorted(made_by_users, key=str.lower)]),
        "## Checks",
        "These are in `checks`. `ALERT_RULES` is the path of the [alert rules](monitoring.md#alert-rules) that ship.",
        table(("Check", "Passes if"), [row(name, getattr(checks, name)) for name in checks.__all__]),
        *objects(),
        *locust(),
        "## Commands",
        *(command(name, parsed) for name, parsed in typer.main.get_command(app()).commands.items()),
        "## Limits",
        "Anything past these is refused before a run starts, or as soon as it is met.",
        table(("What", "At most"), LIMITS.items()),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    print(page(), end="")
