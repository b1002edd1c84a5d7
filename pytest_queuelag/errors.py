"""The exceptions that users meet."""


class UsageError(ValueError):
    """An argument or setting is wrong. The message names it and what is allowed."""


class BrokerError(RuntimeError):
    """A broker or its runtime did not do what was asked, or not in time."""


class HarnessError(RuntimeError):
    """The load generator or the consumers could not be started."""


class RecordingError(ValueError):
    """A file is not a recording that this release can read."""


class ChecksFailed(AssertionError):
    """At least one check failed."""


class Inconclusive(AssertionError):
    """No check failed, but at least one lacked the evidence to pass."""


EXPECTED_ERRORS = (UsageError, RecordingError, BrokerError, HarnessError)  # shown by their message, with no traceback
EXIT_CODES = {"pass": 0, "fail": 1, "usage": 2, "inconclusive": 3}


def exit_code_of(error: BaseException) -> int:
    """The exit code after an error. Trouble with a broker says nothing about the consumers, so it is inconclusive."""
    return EXIT_CODES["usage" if isinstance(error, UsageError | RecordingError) else "inconclusive"]
