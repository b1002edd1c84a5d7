"""Checks, consumers and queue options as they are written on a command line."""

import inspect
import re
from collections.abc import Iterable

from .. import arguments, checks
from ..analysis.verdict import Check
from ..consumers.workers import Workers
from ..errors import UsageError


def checks_from(texts: Iterable[str]) -> list[Check]:
    """Reads checks such as "drains_within=20s,after=burst". A piece that names no check belongs to the one before."""
    calls: list[tuple[str, list[object], dict[str, object]]] = []
    for piece in (piece.strip() for text in texts for piece in text.split(",")):
        name, given, value = (part.strip() for part in piece.partition("="))
        if name in checks.__all__:
            calls.append((name, [arguments.from_text(value)] if given else [], {}))
        elif calls and given and name in inspect.signature(getattr(checks, calls[-1][0])).parameters:
            calls[-1][2][name] = value if name in ("during", "after", "name") else arguments.from_text(value)
        elif calls and not given and name.isdecimal():
            calls[-1][1].append(int(name))
        else:
            arguments.choice("--expect", name, checks.__all__)
    return [_call(*call) for call in calls]


def workers_from(text: str) -> Workers:
    """Reads text such as "4x10ms": four simulated workers that take 10 ms for a message."""
    if not (found := re.fullmatch(r"(\d+) *[x*\u00d7] *(.+)", text.strip(), re.IGNORECASE)):
        raise arguments.refuse("--simulate", text, "a number of workers and their time for a message, such as 4x10ms")
    return Workers(int(found[1]), work=arguments.seconds("the time in --simulate", found[2], zero=True))


def queue_options_from(text: str, group: str | None) -> dict[str, object]:
    """Reads a queue's options from text such as "kind=celery,task=shop.store"."""
    options: dict[str, object] = {"group": group} if group else {}
    for piece in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in piece.partition("="))
        if not name or not value:
            raise arguments.refuse("--queue-options", text, "names and values, such as kind=celery,task=shop.store")
        options[name] = arguments.from_text(value) if name.startswith("max_") else value
    return options


def _call(name: str, positional: list[object], named: dict[str, object]) -> Check:
    make = getattr(checks, name)
    try:
        inspect.signature(make).bind(*positional, **named)
    except TypeError as error:
        raise UsageError(f"--expect {name}: {error}. Write a check like this: drains_within=20s,after=burst") from None
    try:
        check: Check = make(*positional, **named)
    except UsageError as error:
        raise UsageError(f"--expect {name}: {error}") from None
    return check
