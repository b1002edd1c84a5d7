"""Names a user's program or function for a recording, without anything that may be secret."""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from itertools import groupby, pairwise
from pathlib import PurePosixPath

HIDDEN = "…"
MOST_WORDS = 24

_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|java")
_SCRIPT = re.compile(r"[\w./ -]+\.(py|[cm]?js|ts|rb|jar|go|sh|php|dll)")
_FILE_NAME = re.compile(r"[\w.+-]{1,60}")
_OPTION = re.compile(r"--[a-z][a-z0-9.-]{0,40}|-[A-Za-z]|-jar|-cp")
_SECRET_OPTION = re.compile(r"-[apP]|(?i:-.*(pass|pw|pin|secret|token|key|auth|cred|cookie|sasl).*)")
_CODE_OPTION = re.compile(r"-[a-z]*[ce]|--eval")
_HARMLESS = re.compile(
    r"\d{1,3}|(127\.0\.0\.1:)?\$\{(QUEUELAG_\w+|PORT)\}|worker|consumer?|run|exec|start|serve|celery|sidekiq|rq|dramatiq"
)
# What follows one of these is the name of a module, an app, a queue or a pool.
_BEFORE_A_NAME = {"-m", "-A", "--app", "-Q", "--queue", "--queues", "--pool"}
_BEFORE_A_NAME |= {"gunicorn", "uvicorn", "dramatiq", "manage.py"}
_NAME = re.compile(r"[a-z_][a-z_.:,-]{0,60}")


def shown_command(argv: Sequence[str], secrets: Collection[str] = ()) -> str:
    """Returns a command line with only the words that are known to be harmless, and … for the others.

    Any argument may be a password. So it keeps the names of the program, its script and its options, small numbers
    and a few well-known words. Paths lose their folders. `secrets` are hidden wherever they stand.
    """
    hidden = {secret for secret in secrets if len(secret) > 3}
    words = [_file_name(word) for word in argv[:1]]
    for before, word in pairwise(argv):
        option, equals, value = word.partition("=")
        if word in hidden or (_SECRET_OPTION.fullmatch(before) and "=" not in before):
            words.append(HIDDEN)
        elif _OPTION.fullmatch(option):
            secret = value in hidden or _SECRET_OPTION.fullmatch(option)
            words.append(f"{option}={HIDDEN if secret else _argument(option, value)}" if equals else option)
        else:
            words.append(_argument(before, word))
    words = [word for key, same in groupby(words) for word in ([key] if key == HIDDEN else same)]
    return " ".join(words if len(words) <= MOST_WORDS else [*words[:MOST_WORDS], HIDDEN])


def program_name(argv: Sequence[str]) -> str:
    """Returns the name of the program, or of an interpreter's script or module. Other arguments may be secret."""
    name = PurePosixPath(argv[0]).name
    if _INTERPRETER.fullmatch(name):
        scripts = (word for before, word in pairwise(argv) if before == "-m" or _SCRIPT.fullmatch(word))
        name = PurePosixPath(next(scripts, name)).name
    return re.sub(r"[^A-Za-z0-9_.-]", "-", name)[:60]


def function_name(function: Callable[..., object]) -> str:
    """Returns a function's name, or the place of a lambda. Its repr is not used, as that may show arguments."""
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", type(function).__name__)
    if name == "<lambda>" and (code := getattr(function, "__code__", None)):
        return f"the lambda at {PurePosixPath(code.co_filename).name}:{code.co_firstlineno}"
    return f"{name}()"


def _argument(before: str, word: str) -> str:
    if _HARMLESS.fullmatch(word) or _INTERPRETER.fullmatch(word):
        return word
    if _SCRIPT.fullmatch(word) and not _CODE_OPTION.fullmatch(before) and not word.startswith("-"):
        return _file_name(word)
    return word if PurePosixPath(before).name in _BEFORE_A_NAME and _NAME.fullmatch(word) else HIDDEN


def _file_name(path: str) -> str:
    name = PurePosixPath(path).name
    return name if _FILE_NAME.fullmatch(name) and "=" not in path else HIDDEN
