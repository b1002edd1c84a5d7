"""Finds the commit of the user's project that a run tests."""

import os
import subprocess
from pathlib import Path

from ..recording.entries import Origin
from .text import plain

GIT_TIMEOUT = 10.0
COMMIT_VARIABLES = (
    "GITHUB_SHA",
    "CI_COMMIT_SHA",  # GitLab
    "CIRCLE_SHA1",
    "BUILDKITE_COMMIT",
    "BITBUCKET_COMMIT",
    "BUILD_SOURCEVERSION",  # Azure Pipelines
    "GIT_COMMIT",  # Jenkins
)


def origin_of(test_file: Path | None = None, test: str = "", description: str = "") -> Origin:
    """The commit is that of the repository which holds the test's file, or else the working directory.

    Git is asked first, since a CI job may check out another commit than the one that started it. Untracked files
    are no changes, as builds leave many, except for the test's own file.
    """
    folder = test_file.parent if test_file else Path()
    uncommitted = None
    if commit := _git(folder, "rev-parse", "--verify", "HEAD"):
        changes = _git(folder, "status", "--porcelain", "--untracked-files=no")
        untracked = test_file and _git(folder, "ls-files", "--others", "--", test_file.name)
        uncommitted = None if changes is None else bool(changes or untracked)
    else:
        commit = next(filter(None, map(os.environ.get, COMMIT_VARIABLES)), "")
    return Origin(test=plain(test), description=plain(description), commit=plain(commit), uncommitted=uncommitted)


def _git(folder: Path, *arguments: str) -> str | None:
    """What git prints. None if it is missing, fails or takes too long."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=GIT_TIMEOUT, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
