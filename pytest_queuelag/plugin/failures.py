"""How a test ended, with its error free of passwords, and the logs of its brokers and our clients if it failed."""

from collections.abc import Sequence
from contextlib import suppress

import pytest

from .. import brokers
from ..analysis.verdict import Status
from ..brokers import client_logs, urls
from ..brokers.cluster import Cluster
from ..errors import BrokerError, ChecksFailed, Inconclusive
from ..reporting.output import RunOutput
from ..reporting.report import UNJUDGED
from ..settings import Settings
from .stash import RUNNER


def outcome(call: pytest.CallInfo[None], report: pytest.TestReport, judged: Status | None) -> tuple[str, str]:
    """The test's status, and its error unless the verdicts already tell it."""
    if report.passed:
        return "pass" if judged else UNJUDGED, ""
    if report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped", ""
    error = call.excinfo.value if call.excinfo else None
    status = "inconclusive" if isinstance(error, Inconclusive) and judged != "fail" else "fail"
    if isinstance(error, ChecksFailed | Inconclusive) and judged == status:
        return status, ""
    what = "the test failed" if call.when == "call" else f"the test's {call.when} failed"
    if isinstance(error, pytest.fail.Exception | ChecksFailed | Inconclusive):
        return status, f"{what}: {str(error).strip()}"
    return status, f"{what}: {call.excinfo.exconly(tryshort=True) if call.excinfo else report.longreprtext}"


def clusters_of(item: pytest.Item, request: pytest.FixtureRequest | None, when: str) -> list[Cluster]:
    values = list(getattr(item, "funcargs", {}).values())
    if runner := item.stash.get(RUNNER, None):
        values += [stack.cluster for stack in runner.stacks]
    if request and when == "call":  # also those that the test asked for by name; by now, this starts none
        for name in request.fixturenames:
            if name.endswith("_cluster") or name in [broker.fixture for broker in brokers.registered().values()]:
                with suppress(Exception, pytest.fail.Exception):
                    values.append(request.getfixturevalue(name))
    return list(dict.fromkeys(value for value in values if isinstance(value, Cluster)))


def redacted(text: str, clusters: Sequence[Cluster], settings: Settings) -> str:
    for url in (*(cluster.url for cluster in clusters), *map(settings.url, brokers.registered())):
        with suppress(ValueError):  # a URL that cannot be split was never used
            text = urls.redacted(text, url)
    for cluster in clusters:
        text = cluster.stack.redact(text) if cluster.stack else text
    return text


def keep_logs(clusters: Sequence[Cluster], output: RunOutput) -> None:
    if text := client_logs.take():
        for cluster in clusters:
            text = cluster.redact(text)
        output.keep_broker_log("clients", text)
    for cluster in clusters:
        with suppress(BrokerError):
            for service, text in cluster.stack.all_logs().items() if cluster.stack else ():
                output.keep_service_log(service, text)
        if cluster.shape.url:  # an existing broker's logs are out of reach
            continue
        for node in cluster.nodes:
            try:
                text = node.logs()
            except Exception as error:
                text = f"queuelag could not read this log: {cluster.redact(str(error))}\n"
            output.keep_broker_log(node.name, text)
