"""The file that holds a baseline. These classes are its format: see docs/reference/formats.md."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from ...errors import UsageError
from ...files import read_text, require_shallow

FORMAT_VERSION = 1
MAX_SIZE = 64 * 2**20
TOLERANCE = 0.08  # about half the change that 15% slower consumers cause

Unit = Literal["msg/s", "s"]
Amount = Annotated[float, Meta(ge=0)]


class Function(Struct, frozen=True, kw_only=True):
    """One of the user's own functions."""

    file: str
    function: str
    line: int  # that took the most time
    seconds: Amount  # for each message


class Calls(Struct, frozen=True, kw_only=True):
    """The round trips to a dependency, or the runs of a task, for each message."""

    name: str
    calls: Amount
    seconds: Amount


class Breakdown(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where the time of one queue's consumers went."""

    queue: str
    time_spent: dict[str, Amount] = {}  # each state's share
    waited: Amount = 0.0  # the seconds in which messages waited, which those are shares of. With 0, of all the time
    handling: Amount | None = None  # the median, in seconds
    functions: tuple[Function, ...] = ()
    functions_below: Amount = 0.0  # the most seconds of a function that is not listed
    dependencies: tuple[Calls, ...] = ()
    tasks: tuple[Calls, ...] = ()


class Measure(Struct, frozen=True, kw_only=True, omit_defaults=True):
    value: Amount | None
    unit: Unit
    load: str  # figures from different loads cannot be compared
    noise: Amount = 0.0  # a change of this much means nothing, however small the value
    bound: Amount | None = None  # a proven limit: a rate is at most this; a time with no value is at least this
    remark: str = ""  # why there is no value, or why it is only a lower bound
    breakdowns: tuple[Breakdown, ...] = ()
    breakdowns_in: str = ""  # an earlier measure of the same run and queue, which has them


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The measures of one test. Each test has its own environment, because tests can be saved at different times."""

    measures: dict[str, Measure]
    environment: dict[str, str] = {}
    saved: str = ""  # when it was saved, which tells a figure that was measured again from a copy

    def breakdowns(self, name: str) -> tuple[Breakdown, ...]:
        """Returns the breakdowns that go with one of the measures."""
        measure = self.measures.get(self.measures[name].breakdowns_in or name)
        return measure.breakdowns if measure else ()


class Baseline(Struct, frozen=True, kw_only=True):
    queuelag_baseline: int = FORMAT_VERSION
    tolerance: Annotated[float, Meta(ge=0, lt=1)] = TOLERANCE
    tests: dict[str, Entry]


class _Signature(Struct):
    queuelag_baseline: int


def rounded(value: float) -> float:
    """Returns a figure with the digits that a baseline keeps."""
    return float(f"{value:.4g}")


def load(argument: str, path: Path) -> Baseline:
    text = read_text(argument, path, MAX_SIZE)
    if '"queuelag_baseline"' not in text:
        raise UsageError(f"{argument} must be a baseline from --queuelag-save-baseline, and {path} is not")
    try:
        require_shallow("it", text)
        version = msgspec.json.decode(text, type=_Signature).queuelag_baseline
        if version == FORMAT_VERSION:
            return msgspec.json.decode(text, type=Baseline)
    except (msgspec.DecodeError, UsageError) as error:
        raise UsageError(f"the baseline {path} is damaged: {error}. Restore it, or remove it and save anew") from None
    raise UsageError(
        f"{path} has format {version}, and this release reads format {FORMAT_VERSION}: upgrade pytest-queuelag"
    )


def existing(argument: str, path: Path) -> Baseline:
    """Returns the baseline that saving to `path` would add to. Raises if that is no baseline, or is not writable."""
    folder = next(parent for parent in path.resolve().parents if os.path.exists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"{argument} cannot write {path}: {folder} is not a folder that can be written to")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return Baseline(tests={})
    try:
        if not path.is_file():
            raise UsageError(f"{path} is not a file")
        return load("the file", path)
    except UsageError as error:
        raise UsageError(f"{argument} will not overwrite {path}: {error}") from None


def save(argument: str, path: Path, tests: Mapping[str, Entry]) -> None:
    """Adds these tests to the file, or replaces them in it. The write is atomic."""
    before = existing(argument, path)
    after = Baseline(tolerance=before.tolerance, tests=dict(sorted({**before.tests, **tests}.items())))
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(after), indent=2) + b"\n")
        partial.replace(target)
    except OSError as error:
        raise UsageError(f"{argument} cannot write {path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)
