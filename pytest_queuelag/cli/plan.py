"""`queuelag plan`."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .. import arguments
from .results import print_json

if TYPE_CHECKING:
    from ..analysis.arithmetic import Plan


def _option(kind: str, text: str) -> Any:
    return typer.Option(metavar=kind, help=text, show_default=False)


def command(
    backlog: Annotated[str | None, _option("COUNT", "Messages waiting now.")] = None,
    arrival: Annotated[str | None, _option("RATE", "Messages that arrive each second; 0 if left out.")] = None,
    finish: Annotated[str | None, _option("RATE", "Messages that all consumers can finish each second.")] = None,
    workers: Annotated[str | None, _option("COUNT", "Messages handled at once. With --work, gives --finish.")] = None,
    work: Annotated[str | None, _option("TIME", "What one worker takes for a message, such as 250ms.")] = None,
    within: Annotated[str | None, _option("TIME", "A drain budget: gives the finish rate and workers needed.")] = None,
    utilization: Annotated[str | None, _option("SHARE", "How busy the workers needed may be, such as 80%.")] = None,
    wait: Annotated[str | None, _option("TIME", "An acceptable wait: gives the max-length that matches.")] = None,
    limit: Annotated[str | None, _option("SIZE", "Memory or disk that may be filled, such as 4GiB.")] = None,
    message_size: Annotated[str | None, _option("SIZE", "What one message takes of that, such as 2kB.")] = None,
    used: Annotated[str | None, _option("SIZE", "What is taken already; by default the backlog's size.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Work out drain time, workers needed, waiting time, max-length and time to a limit, with no broker."""
    figures = {name: arguments.from_text(text) for name, text in locals().items() if isinstance(text, str)}
    from ..analysis.arithmetic import plan_of

    plan = plan_of(figures, arguments.flag)
    if as_json:
        print_json(_answered(plan))
    else:
        for label, sentence in _sentences(plan):
            print(f"{label:<8}{sentence}")


def _answered(plan: "Plan") -> dict[str, object]:
    """The plan for JSON. What does not follow from the figures is left out, so that null only ever means never."""
    never = {"drain_seconds": plan.drains is False, "limit_seconds": plan.reaches_limit is False}
    return {
        name: _rounded(value) if isinstance(value, float) else value
        for name, value in asdict(plan).items()
        if value is not None or never.get(name)
    }


def _rounded(value: float) -> float:
    return round(value, 1) if abs(value) >= 1000 else float(f"{value:.5g}")


def _sentences(plan: "Plan") -> Iterator[tuple[str, str]]:
    from ..analysis.wording import counted, percent
    from .spans import long_span

    if plan.finish is not None and plan.growth_per_second is not None:
        flow = f"{_rate(plan.arrival)} arrive and consumers can finish {_rate(plan.finish)}"
        if plan.growth_per_second > 0:
            yield "flow", f"{flow}, so the backlog grows by {_rate(plan.growth_per_second)}"
        else:
            yield "flow", flow + (f", so they are {percent(plan.utilization)} busy" if plan.utilization else "")
    if plan.drain_seconds is not None:
        yield "drain", f"a backlog of {plan.backlog:,.0f} is gone in {long_span(plan.drain_seconds)}"
    elif plan.drains is False:
        yield "drain", f"never: that takes a finish rate above {_rate(plan.arrival)}"
    workers = counted(plan.workers_needed, "worker") if plan.workers_needed else ""
    if plan.finish_needed is not None and plan.within_seconds is not None:
        needed = _rate(plan.finish_needed, at_least=True) + (f" ({workers})" if workers else "")
        yield "needed", f"a finish rate of {needed} drains it within {long_span(plan.within_seconds)}"
    elif workers:
        yield "needed", f"{workers} to stay ahead of {_rate(plan.arrival)}"
    if plan.wait_seconds is not None:
        who = "a message that arrives now" if plan.finish else "if the backlog is level, the average message"
        yield "wait", f"{who} waits {long_span(plan.wait_seconds)}"
    if plan.max_length is not None:
        yield "length", f"a max-length of {plan.max_length:,} keeps the wait acceptable"
    if plan.limit_seconds is not None:
        yield "limit", f"reached in {long_span(plan.limit_seconds)}" if plan.limit_seconds else "reached already"
    elif plan.reaches_limit is False:
        yield "limit", "never reached, as the backlog does not grow"


def _rate(value: float, *, at_least: bool = False) -> str:
    """A rate to four digits, since 320.4 against 320 may be the whole answer. `at_least` rounds it up."""
    places = max(0, 3 - math.floor(math.log10(value))) if value else 0
    if at_least:
        value = math.ceil(value * 10**places - 1e-6) / 10**places
    text = f"{value:,.{places}f}"
    return f"{text.rstrip('0').rstrip('.') if places else text} msg/s"
