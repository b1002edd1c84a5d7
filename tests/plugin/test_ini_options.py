"""The ini's options, in each way that pytest lets them be written."""

import pytest

from pytest_queuelag.plugin.stash import SETTINGS


@pytest.mark.parametrize(
    ("file", "section", "brokers"),
    [
        ("pyproject.toml", "tool.pytest.ini_options", '["sqs", "kafka"]'),
        ("pyproject.toml", "tool.pytest.ini_options", '"sqs,kafka"'),
        ("pyproject.toml", "tool.pytest", '["sqs", "kafka"]'),
        ("pyproject.toml", "tool.pytest", '"sqs, kafka"'),
        ("pytest.ini", "pytest", "\n  sqs\n  kafka"),
        ("pytest.ini", "pytest", "sqs Kafka,"),
        ("pytest.ini", "pytest", '["sqs", "kafka"]'),
    ],
)
def test_brokers_may_be_a_list_and_a_port_a_number(pytester, monkeypatch, file, section, brokers):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name in ("QUEUELAG_BROKER", "QUEUELAG_METRICS"):
        monkeypatch.delenv(name, raising=False)
    (pytester.path / file).write_text(f"[{section}]\nqueuelag_broker = {brokers}\nqueuelag_metrics = 9646\n")
    settings = pytester.parseconfigure("-p", "pytest_queuelag.plugin").stash[SETTINGS]
    assert (settings.brokers(), settings.metrics) == (["sqs", "kafka"], "9646")
