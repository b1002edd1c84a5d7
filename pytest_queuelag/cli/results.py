"""How the subcommands print a result and exit."""

import json
from collections.abc import Iterable
from typing import Annotated, NoReturn

import typer

from ..errors import EXIT_CODES

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def exit_with(status: str | None) -> NoReturn:
    """Exits with the code for a status. None means that nothing was judged, which is inconclusive."""
    raise typer.Exit(EXIT_CODES[status or "inconclusive"])


def exit_with_trends(trends: Iterable[str]) -> NoReturn:
    """Fails if any backlog is growing. Passes only if there is a trend and none is inconclusive."""
    found = set(trends)
    if "growing" in found:
        exit_with("fail")
    exit_with("pass" if found and "inconclusive" not in found else "inconclusive")
