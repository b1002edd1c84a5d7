"""`queuelag capacity`."""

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
    from ..analysis.capacity.result import Trial
    from ..consumers.base import Consumers


def command(
    context: typer.Context,
    url: Annotated[str, typer.Argument(envvar="QUEUELAG_URL", help=URL_HELP)],
    queue: Annotated[str, Option(metavar="NAME", help="The queue or topic. It receives the trials' messages.")],
    group: Annotated[str | None, Option(metavar="NAME", help="The consumer group whose lag counts.")] = None,
    queue_options: Annotated[str, Option(metavar="NAME=VALUE,...", help="Such as kind=celery,task=shop.store.")] = "",
    simulate: Annotated[str | None, Option(metavar="4x10ms", help="Use simulated consumers.")] = None,
    program: Annotated[str | None, Option("--command", metavar="COMMAND", help="Start this consumer.")] = None,
    count: Annotated[int | None, Option(help="Copies of --command. Default: 1.")] = None,
    expect: Annotated[
        list[str] | None, Option(metavar="CHECK", help="Besides lag_bounded, such as time_lag_below=1s.")
    ] = None,
    peak: Annotated[float | None, Option(metavar="RATE", help="Only prove this rate, times --headroom.")] = None,
    headroom: Annotated[float | None, Option(metavar="FACTOR", help="Such as 1.5. Default: 1.")] = None,
    counts: Annotated[str | None, Option(metavar="1,2,4", help="Sweep over these numbers of consumers.")] = None,
    target: Annotated[float | None, Option(metavar="RATE", help="With --counts: find the count for this rate.")] = None,
    start: Annotated[float | None, Option(metavar="RATE", help="The first trial's rate.")] = None,
    max_rate: Annotated[float | None, Option(metavar="RATE", help="Never send more. Default: 100,000.")] = None,
    duration: Annotated[str | None, Option(metavar="TIME", help="Of a trial, at least. Default: 10s.")] = None,
    tolerance: Annotated[
        str | None, Option(metavar="5%", help="How closely to find the capacity. Default: 5%.")
    ] = None,
    max_trials: Annotated[int | None, Option(help="Default: 20.")] = None,
    timeout: Annotated[str | None, Option(metavar="TIME", help="For one search. Default: 15m.")] = None,
    messages: Annotated[str | None, Option(metavar="SIZE|FILE", help="Bytes a message, or a JSON Lines file.")] = None,
    may_fail: Annotated[
        str | None, Option(metavar="2%", help="The share of the messages that is meant to fail.")
    ] = None,
    processes: Annotated[int | None, Option(help="That generate the load. Default: 1.")] = None,
    management_url: Annotated[str, Option(metavar="URL", help="RabbitMQ's management API, if elsewhere.")] = "",
    output: Annotated[
        Path, Option(envvar="QUEUELAG_OUTPUT", metavar="FOLDER", help="For the report and the trials' recordings.")
    ] = Path(Settings.output),
    as_json: AsJson = False,
) -> None:
    """Find the highest rate that consumers sustain. Without --simulate or --command: whoever consumes the queue."""
    from ..analysis.capacity.result import needed_rate
    from ..reporting.output import command_output, timestamped
    from ..reporting.progress import StatusLine
    from ..reporting.terminal import print_summary
    from ..reporting.text import plain_throughout
    from ..run.capacity import Searcher, SearchOptions, checked_search, trial_checks
    from ..run.existing_queue import queue_on
    from ..run.options import checks_from, queue_options_from

    consumers, checks = _consumers(simulate, program, count), trial_checks(checks_from(expect or []))
    _require(headroom is None or peak is not None, "--headroom multiplies --peak: give both")
    _require(target is None or counts is not None, "--target needs --counts. To prove one rate, use --peak")
    _require(peak is None or counts is None, "--peak does not go with --counts: use --target")
    _require(counts is None or consumers is not None, "--counts needs --simulate or --command")
    _require(url not in brokers.registered() or consumers is not None, "a new cluster needs --simulate or --command")
    for_queue: dict[str, Any] = queue_options_from(queue_options, group)
    sweep = None if counts is None else _counts(counts)
    needed = None if peak is None else needed_rate(peak, 1 if headroom is None else headroom)
    options: Any = {"on_trial": _show}
    for name, value in context.params.items():
        if name in SearchOptions.__annotations__ and value is not None:
            options[name] = arguments.from_text(value) if isinstance(value, str) else value
    checked_search(dict(options), gentle=False)  # before a cluster is started for it
    make_output_folder(output)
    status_line = StatusLine(sys.stderr) if sys.stderr.isatty() else None

    with command_output(output / timestamped("capacity"), f"capacity of {queue}", status_line) as observer:
        with cluster_for(url, management_url) as cluster:
            if url in brokers.registered():
                measured = cluster.queue(queue, **for_queue)
            else:
                measured = queue_on(cluster, queue, for_queue, simulated=simulate is not None)
            searcher = Searcher(measured, consumers, checks, options, observer)
            result = searcher.scaling(sweep, target) if sweep else searcher.capacity(needed)
        observer.concluded(result)
        rows = observer.rows()
    if as_json:
        print_json(plain_throughout({**result.as_json(), "report": str(observer.report) if observer.report else None}))
    else:
        print_summary(queue, rows, sys.stdout)
    exit_with(result.status)


def _consumers(simulate: str | None, program: str | None, count: int | None) -> "Consumers | None":
    from ..consumers.programs import Command
    from ..run.options import workers_from

    _require(simulate is None or program is None, "give --simulate or --command, not both")
    _require(count is None or program is not None, "--count is the number of copies of --command")
    if program is not None:
        return Command(program, 1 if count is None else count)
    return None if simulate is None else workers_from(simulate)


def _show(trial: "Trial") -> None:
    print("tried", trial.row(0)[1].partition("\n")[0], file=sys.stderr)


def _counts(text: str) -> list[int]:
    from ..consumers.base import MAX_COUNT

    given = map(arguments.from_text, text.split(","))
    return [arguments.whole("each of --counts", count, low=1, high=MAX_COUNT) for count in given]


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise UsageError(otherwise)
