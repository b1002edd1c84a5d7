"""Loads kafka-python, and two messages that it lacks. Import this before any module that imports `kafka`.

kafka-python reads its schemas with a call that some Python versions deprecate. Under `-W error`, that would fail
the user's tests.
"""

import warnings

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", r"(read|open)_text is deprecated", DeprecationWarning)
    import kafka.protocol.admin  # noqa: F401
    from kafka.protocol.api_message import ApiMessage

    class ConsumerGroupDescribeRequest(ApiMessage, load_json=f"{__package__}.schemas"):  # type: ignore[misc,call-arg]
        pass

    class ConsumerGroupDescribeResponse(ApiMessage, load_json=f"{__package__}.schemas"):  # type: ignore[misc,call-arg]
        pass
