"""A folder of output. A list in it names the files that we made, and no others are ever removed."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TextIO

from ..runtime import posix
from ..runtime.processes.tree import identified, identity

LIST = "queuelag-files.txt"
KEEP_DAYS = 14

_HEADING = "Made by pytest-queuelag, which removes the files below when they are out of date. Process"
_LOGS = "the consumers' logs of "
_CONSUMER_LOG = re.compile(r"(run-\d+(?=-\d+-)|service-\d+)-[\w.-]*-\d+\.log")


class Folder:
    """A folder that this process holds for as long as it lives."""

    def __init__(self, path: Path) -> None:
        posix.require_posix()
        self.path = path
        self._made: set[str] = set()

    def take(self) -> None:
        """Remove what an earlier run left. If that run is still going, move on to a folder with a number."""
        wanted = self.path
        for number in count(2):
            self.path.mkdir(parents=True, exist_ok=True)
            with _locked_list(self.path, create=True) as listing:
                lines = listing.read().splitlines()
                if not lines or (_is_ours(lines) and _owner(lines) in (None, os.getpid())):
                    _remove_listed(self.path, lines)
                    listing.truncate(0)
                    listing.write(_heading())
                    return
            self.path = wanted.with_name(f"{wanted.name}-{number}")

    def is_free(self, name: str) -> bool:
        return name in self._made or not os.path.lexists(self.path / name)

    def reserve(self, name: str) -> Path:
        """Lists a file before it is written, so that the next run removes even what a killed run leaves."""
        self.path.mkdir(parents=True, exist_ok=True)  # a long run must outlive a `git clean`
        with _locked_list(self.path, create=True) as listing:
            if not (lines := listing.read().splitlines()):
                listing.write(_heading())
            self._made.add(name)
            listing.writelines(f"{new}\n" for new in sorted(self._made - set(lines)))
        return self.path / name

    def reserve_logs(self, stem: str) -> None:
        self.reserve(_LOGS + stem)

    def write(self, name: str, text: str) -> Path:
        write_whole(self.reserve(name), text)
        return self.path / name

    def consumer_logs(self) -> list[tuple[str, str]]:
        """The logs of consumers and services, each as the stem of its run or service and its file name."""
        found = filter(None, map(_CONSUMER_LOG.fullmatch, sorted(os.listdir(self.path))))
        return [(log[1], log[0]) for log in found if _LOGS + log[1] in self._made]

    def drop_if_unused(self) -> None:
        if not self._made:
            with suppress(OSError):
                _discard(self.path, older_than=0)


def write_whole(path: Path, text: str) -> None:
    """Writes a file atomically. A symbolic link at that place is replaced, not followed."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        partial.write_text(text, encoding="utf-8", newline="")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def may_replace(path: Path, signature: str) -> bool:
    """Whether nothing is there, or a file that begins as ours do."""
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    with path.open("rb") as file:
        return signature.encode() in file.read(200)


def prune(output: Path) -> None:
    """Remove our files from the folders in `output` that no run has written to for KEEP_DAYS."""
    for path in output.glob("*"):  # which, unlike iterdir, takes a missing folder for empty
        with suppress(OSError):  # not ours, or another run is pruning it too
            if not path.is_symlink():
                _discard(path, older_than=KEEP_DAYS * 86_400)


def _discard(folder: Path, older_than: float) -> None:
    if older_than and time.time() - (folder / LIST).lstat().st_mtime < older_than:
        return
    with _locked_list(folder, create=False) as listing:
        lines = listing.read().splitlines()
        if not _is_ours(lines) or _owner(lines) not in (None, os.getpid()):
            return
        _remove_listed(folder, lines)
        (folder / LIST).unlink()
    folder.rmdir()  # which fails if the user has put something there


@contextmanager
def _locked_list(folder: Path, create: bool) -> Iterator[TextIO]:
    flags = os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW | (os.O_CREAT if create else 0)
    with open(os.open(folder / LIST, flags, 0o666), "r+", encoding="utf-8", errors="replace") as listing:
        posix.lock(listing, wait=True)
        yield listing


def _heading() -> str:
    return f"{_HEADING} {identity(os.getpid())}\n"


def _is_ours(lines: list[str]) -> bool:
    return bool(lines and re.fullmatch(re.escape(_HEADING) + r" \d{1,9} [\d.]+", lines[0]))


def _owner(lines: list[str]) -> int | None:
    """The process that took the folder, if it still runs."""
    process = identified(lines[0].removeprefix(_HEADING))
    return process.pid if process else None


def _remove_listed(folder: Path, lines: list[str]) -> None:
    listed = set(lines[1:])
    with os.scandir(folder) as entries:
        for entry in entries:
            log = _CONSUMER_LOG.fullmatch(entry.name)
            if (entry.name in listed or (log and _LOGS + log[1] in listed)) and entry.is_file(follow_symlinks=False):
                os.unlink(entry.path)
