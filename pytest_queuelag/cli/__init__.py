"""The `queuelag` command. Each subcommand is the function `command` in the module of its name."""

import sys
from importlib import import_module

import typer

from ..errors import EXPECTED_ERRORS, exit_code_of
from ..runtime.processes.signals import sigterm_interrupts

COMMANDS = ("init", "doctor", "plan", "analyze", "audit", "capacity", "compare", "report", "watch", "stop")


def app() -> typer.Typer:
    made = typer.Typer(
        help="Lag and drain checks for message queues. Exit: 0 pass, 1 a check failed, 2 bad usage, 3 inconclusive.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they would show local variables, and so passwords
    )
    for name in COMMANDS:
        made.command(name)(import_module(f"{__name__}.{name}").command)
    return made


def main() -> None:
    try:
        with sigterm_interrupts():
            app()(prog_name="queuelag")
    except EXPECTED_ERRORS as error:
        print(f"queuelag: {error}", file=sys.stderr)
        sys.exit(exit_code_of(error))
