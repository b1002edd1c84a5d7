"""`queuelag audit` refuses bad usage before it starts a cluster."""

import pytest
from typer.testing import CliRunner

from pytest_queuelag import UsageError
from pytest_queuelag.cli import app, audit


@pytest.mark.parametrize(
    ("options", "named"),
    [(["--command", "./wroker --fast"], "wroker"), (["--command", "sh", "--scenarios", "steady,brust"], "brust")],
)
def test_a_mistake_is_named_before_a_cluster_starts(monkeypatch, tmp_path, options, named):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(audit, "cluster_for", lambda *_, **__: pytest.fail("it started a cluster"))
    with pytest.raises(UsageError, match=named):
        CliRunner().invoke(app(), ["audit", "rabbitmq", "--rate", "20", *options], catch_exceptions=False)
