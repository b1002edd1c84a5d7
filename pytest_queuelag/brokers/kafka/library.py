"""Loads kafka-python without its deprecation warnings. Import this before any module that imports `kafka`."""

import warnings


def ignore_schema_warnings() -> None:
    """kafka-python loads its schemas with a call that some Python versions deprecate.

    Users can do nothing about that, and under `-W error` it would fail their tests.
    """
    warnings.filterwarnings("ignore", r"(read|open)_text is deprecated", DeprecationWarning)


with warnings.catch_warnings():
    ignore_schema_warnings()
    import kafka.protocol.admin  # noqa: F401
