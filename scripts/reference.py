"""Prints docs/reference.md, from the code."""

import inspect
import re
from contextlib import suppress
from dataclasses import fields
from functools import partial

import typer.main

import pytest_queuelag
from pytest_queuelag import Queuelag, UsageError, checks
from pytest_queuelag import importers as series
from pytest_queuelag.analysis.baseline import file as baseline_file
from pytest_queuelag.analysis.windows import FAULT_KINDS
from pytest_queuelag.brokers import BUILT_IN, cluster_class, message, registered, shape
from pytest_queuelag.brokers.kafka import topology as kafka
from pytest_queuelag.brokers.rabbitmq import definitions
from pytest_queuelag.cli import app
from pytest_queuelag.consumers import base as consumers
from pytest_queuelag.load import locustfile, message_file, messages, phases, processes, schedule
from pytest_queuelag.recording.entries import Setup
from pytest_queuelag.run import plan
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

    parameters = [bare(p) for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    signature = str(inspect.Signature(parameters)).replace("Ellipsis", "...")
    return f"`{name}{signature}`", " ".join(inspect.getdoc(thing).split("\n\n")[0].split())


def command(name, parsed):
    rows = [
        (", ".join(f"`{spelling}`" for spelling in option.opts), getattr(option, "help", None) or "")
        for option in parsed.params
    ]
    return "\n\n".join([f"### queuelag {name}", parsed.help, *([table(("Argument", "Meaning"), rows)] if rows else [])])


def support():
    """A column for each kind of queue."""
    columns = [(cluster_class(name), kind) for name in BUILT_IN for kind in cluster_class(name).kinds]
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
    methods = [name for name, method in vars(Queuelag).items() if inspect.isfunction(method) and name[0] != "_"]
    added = tuple(f"{name}_" for name in registered() if name not in BUILT_IN)
    settings = [
        (f"`--queuelag-{s.name.replace('_', '-')}`", s.default and f"`{s.default}`", s.metadata["help"])
        for s in fields(Settings)
        if not s.name.startswith(added)
    ]
    sections = [
        "# Reference",
        "`make reference` writes this page from the code.",
        "## What each broker supports",
        *support(),
        "What a broker lacks is refused by name. All other checks, and the consumers' faults, work on every broker.",
        "## Settings",
        table(("Flag", "Default", "Meaning"), settings),
        "## The `queuelag` fixture",
        table(("Method", "Does"), [row(name, getattr(Queuelag, name)) for name in methods]),
        "## Load, messages, consumers and brokers",
        table(("Name", "Is"), [row(name, public[name]) for name in sorted(made_by_users, key=str.lower)]),
        "## Checks",
        table(("Check", "Passes if"), [row(name, getattr(checks, name)) for name in checks.__all__]),
        "## Commands",
        *(command(name, parsed) for name, parsed in typer.main.get_command(app()).commands.items()),
        "## Limits",
        "Anything past these is refused before a run starts, or as soon as it is met.",
        table(("What", "At most"), LIMITS.items()),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    print(page(), end="")
