"""`queuelag audit`."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from .. import arguments, brokers
from ..errors import UsageError
from ..settings import Settings
from .load_commands import URL_HELP, cluster_for, make_output_folder
from .results import AsJson, exit_with, print_json

if TYPE_CHECKING:
    from ..analysis.audit.result import ScenarioResult

_WITNESS = "A file to which the consumer adds the queuelag-id header of each processed message, one to a line."


def command(
    context: typer.Context,
    url: Annotated[str, typer.Argument(envvar="QUEUELAG_URL", help=URL_HELP)],
    program: Annotated[str, Option("--command", metavar="COMMAND", help="Start this consumer.")],
    rate: Annotated[float, Option(metavar="RATE", help="The usual number of messages a second.")],
    queue: Annotated[str, Option(metavar="NAME", help="The queue or topic, which is in QUEUELAG_QUEUE.")] = "orders",
    group: Annotated[str | None, Option(metavar="NAME", help="The consumer group whose lag counts.")] = None,
    queue_options: Annotated[str, Option(metavar="NAME=VALUE,...", help="Such as kind=celery,task=shop.store.")] = "",
    count: Annotated[int, Option(help="Copies of --command.")] = 1,
    scenarios: Annotated[str | None, Option(metavar="NAME,...", help="Only these. Default: all that can run.")] = None,
    witness: Annotated[Path | None, Option(metavar="FILE", help=_WITNESS)] = None,
    messages: Annotated[str | None, Option(metavar="SIZE|FILE", help="Bytes a message, or a JSON Lines file.")] = None,
    may_fail: Annotated[str | None, Option(metavar="2%", help="The share that is meant to fail.")] = None,
    within: Annotated[str | None, Option(metavar="TIME", help="For each recovery. Default: by the pace.")] = None,
    pace: Annotated[float | None, Option(metavar="RATE", help="The consumers' capacity. Default: measured.")] = None,
    duration: Annotated[str | None, Option(metavar="TIME", help="Of the load for a trend. Default: 8s.")] = None,
    memory_growth: Annotated[str | None, Option(metavar="SIZE", help="Allowed on a large backlog.")] = None,
    surge: Annotated[bool, Option(help="In the deploy, start each new copy before the old one stops.")] = True,
    allow_faults: Annotated[
        bool, Option("--allow-faults", help="On an existing broker: quotas, bad messages.")
    ] = False,
    management_url: Annotated[str, Option(metavar="URL", help="RabbitMQ's management API, if elsewhere.")] = "",
    output: Annotated[
        Path, Option(envvar="QUEUELAG_OUTPUT", metavar="FOLDER", help="For the report and the recordings.")
    ] = Path(Settings.output),
    as_json: AsJson = False,
) -> None:
    """Put a consumer through bursts, deploys, kills, lost connections and bad messages, and judge each."""
    from ..consumers.programs import Command, split_argv
    from ..reporting.output import command_output, timestamped
    from ..reporting.overview import write_summary
    from ..reporting.progress import StatusLine
    from ..reporting.terminal import print_summary
    from ..reporting.text import plain_throughout
    from ..run.audit.auditor import Auditor, chosen_scenarios
    from ..run.audit.scenarios import SCENARIOS
    from ..run.options import queue_options_from

    chosen = SCENARIOS if scenarios is None else [name.strip() for name in scenarios.split(",")]
    chosen_scenarios(chosen)  # before a cluster is started for them
    arguments.number("--rate", rate, low=0.01)
    consumers, executable = Command(program, count), split_argv("--command", program)[0]
    if not shutil.which(executable):
        raise UsageError(f"--command starts with {executable!r}, which is not a program that can be run")
    for_queue: dict[str, Any] = queue_options_from(queue_options, group)
    options: Any = {"on_scenario": _show, "surge": surge}
    for name in ("messages", "may_fail", "within", "pace", "duration", "memory_growth"):
        if (value := context.params[name]) is not None:
            options[name] = arguments.from_text(value) if isinstance(value, str) else value
    if witness:
        options["witness"] = _NewLines(witness)
    make_output_folder(output)
    status_line = StatusLine(sys.stderr) if sys.stderr.isatty() else None

    with command_output(output / timestamped("audit"), f"audit of {queue}", status_line) as observer:
        with cluster_for(url, management_url, allow_faults=allow_faults) as cluster:
            make = cluster.queue if url in brokers.registered() else cluster.attach
            result = Auditor(make(queue, **for_queue), consumers, rate, chosen, options, observer).run()
        observer.concluded(result)
        rows = observer.rows()
        write_summary(observer, result)
    if as_json:
        print_json(plain_throughout({**result.as_json(), "report": str(observer.report) if observer.report else None}))
    else:
        print_summary(queue, rows, sys.stdout)
    exit_with(result.status)


class _NewLines:
    """A witness that returns the whole lines that a file has gained since the command began."""

    def __init__(self, path: Path) -> None:
        self._path, self._start = path, path.stat().st_size if path.is_file() else 0

    def __call__(self) -> list[bytes]:
        if not self._path.exists():
            return []
        *lines, _ = self._path.read_bytes()[self._start :].split(b"\n")
        return [line for line in map(bytes.strip, lines) if line]


def _show(result: "ScenarioResult") -> None:
    print(f"{result.name}: {result.status}", file=sys.stderr)
