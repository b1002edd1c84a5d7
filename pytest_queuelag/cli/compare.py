"""`queuelag compare`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .. import arguments
from ..errors import UsageError
from .results import AsJson, exit_with, print_json

if TYPE_CHECKING:
    from ..analysis.baseline.file import Baseline

_GZIP = b"\x1f\x8b"


def command(
    baseline: Annotated[Path, typer.Argument(help="A file from --queuelag-save-baseline, or a recording.")],
    current: Annotated[Path, typer.Argument(help="A later file of the same kind.")],
    tolerance: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="How much worse a figure may be. Default: the baseline's, or 8%."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare capacity, drain time and time lag with a baseline."""
    from ..analysis.baseline.comparison import compare
    from ..reporting.terminal import print_summary

    share = None if tolerance is None else _share(tolerance)
    then, now = _read("BASELINE", baseline), _read("CURRENT", current)
    if _is_recording(baseline) != _is_recording(current):
        raise UsageError("BASELINE and CURRENT must be two baselines or two recordings, not one of each")
    comparison = compare(then.tests, now.tests, then.tolerance if share is None else share)
    if as_json:
        print_json(comparison.as_json())
    else:
        nothing = [] if comparison.changes else [("INCONCLUSIVE", f"{baseline} has no figure to compare with")]
        print_summary(f"{current} against {baseline}", [*nothing, *comparison.rows()], sys.stdout)
    exit_with(comparison.status)


def _share(text: str) -> float:
    share = arguments.share("--tolerance", arguments.from_text(text))
    if share == 1:  # any capacity would pass, and "1" is more likely meant as 1%
        raise arguments.refuse("--tolerance", text, "less than 100%, such as 1% or 0.01")
    return share


def _read(argument: str, path: Path) -> "Baseline":
    from ..analysis.baseline import file as baseline_file
    from ..analysis.baseline import measures as baseline_measures
    from ..recording.recording import Recording

    if not _is_recording(path):
        return baseline_file.load(argument, path)
    run = Recording.load(path)
    entry = baseline_measures.entry_of([baseline_measures.of_run(run)], [queue.setup for queue in run.queues.values()])
    return baseline_file.Baseline(tests={"the run": entry})


def _is_recording(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(2) == _GZIP
    except OSError:
        return False  # reading it as a baseline says what is wrong
