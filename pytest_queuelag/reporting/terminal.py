"""The table of verdicts that ends a pytest run, a locust run or a command."""

import shutil
from collections.abc import Mapping, Sequence
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .report import NOT_JUDGED
from .text import plain

_STYLES = {"PASS": "green", "FAIL": "bold red", "INCONCLUSIVE": "bold yellow", NOT_JUDGED: "yellow"}


def print_summary(title: str, rows: Sequence[Sequence[str]], stream: TextIO) -> None:
    width = shutil.get_terminal_size(fallback=(200, 0)).columns
    print(summary({title: rows}, width, stream.isatty()), file=stream, flush=True)


def summary(tests: Mapping[str, Sequence[Sequence[str]]], width: int, colour: bool) -> str:
    """The table as text. `tests` has rows of a label and a message for each test."""
    console = Console(width=width, force_terminal=colour, no_color=not colour, highlight=False)
    label_width = max((len(label) for rows in tests.values() for label, _ in rows), default=0)
    with console.capture() as captured:
        for test, rows in tests.items():
            table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
            table.add_column(width=label_width, no_wrap=True)
            table.add_column(overflow="fold")
            for label, message in rows:
                style = _STYLES.get(label.rpartition("  ")[2])  # an audit's labels begin with the scenario
                table.add_row(Text(plain(label), style or "dim"), Text(plain(message), "" if style else "dim"))
            console.print(Text(plain(test), "bold"), soft_wrap=True)
            console.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())
