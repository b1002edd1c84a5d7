"""compose/monitoring.yml, as far as it can be checked without its images."""

import json
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.support.paths import ROOT

COMPOSE = ROOT / "compose"
SERVICES = yaml.safe_load((COMPOSE / "monitoring.yml").read_text())["services"]


def mounted(service):
    """The files of the repository, by their paths in the container."""
    return {
        inner: COMPOSE / outer for outer, inner, _ in (volume.split(":") for volume in SERVICES[service]["volumes"])
    }


def test_promtool_accepts_the_configuration_as_it_is_mounted(tmp_path):
    for inner, file in mounted("prometheus").items():
        shutil.copy(file, tmp_path / Path(inner).relative_to("/etc/prometheus"))
    done = subprocess.run(["promtool", "check", "config", tmp_path / "prometheus.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "6 rules found" in done.stdout


def test_the_dashboard_and_its_data_source_are_where_grafana_is_told_to_look():
    files = {inner: file.read_text() for inner, file in mounted("grafana").items()}
    (source,) = yaml.safe_load(files["/etc/grafana/provisioning/datasources/queuelag.yml"])["datasources"]
    (provider,) = yaml.safe_load(files["/etc/grafana/provisioning/dashboards/queuelag.yml"])["providers"]
    dashboard = json.loads(files[f"{provider['options']['path']}/queuelag.json"])
    assert {panel["datasource"]["uid"] for panel in dashboard["panels"] if panel["type"] != "row"} == {source["uid"]}


def test_ports_are_on_loopback():
    assert {port.partition(":")[0] for service in SERVICES.values() for port in service["ports"]} == {"127.0.0.1"}
