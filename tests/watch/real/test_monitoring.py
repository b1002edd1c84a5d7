"""`queuelag watch`, and a live run's metrics as a real Prometheus and the dashboard's queries see them."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
import requests
import yaml

from pytest_queuelag import BrokerError, Workers, preload, steady
from pytest_queuelag.prometheus import ALERT_RULES
from pytest_queuelag.prometheus.dialects import in_other_names
from pytest_queuelag.prometheus.metrics import QueueMetrics
from pytest_queuelag.runtime.nodes.base import free_ports
from pytest_queuelag.waiting import wait_for
from tests.support.paths import ROOT

COMPOSE = ROOT / "compose"
PATIENCE = 45


def get(url, **query):
    try:
        response = requests.get(url, params=query, timeout=10)
        response.raise_for_status()
    except requests.RequestException as error:
        raise BrokerError(str(error)) from None
    return response


@pytest.fixture(scope="module", autouse=True)
def prometheus(tmp_path_factory):
    """Its API, and the port that it scrapes. It takes 5 s to begin, so it starts before the first test."""
    folder, (own, scraped) = tmp_path_factory.mktemp("prometheus"), free_ports(2)
    config = yaml.safe_load((COMPOSE / "prometheus/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "500ms"
    config["rule_files"] = [str(ALERT_RULES)]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{scraped}"]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{own}"], cwd=folder) as process:
        yield f"http://127.0.0.1:{own}/api/v1", scraped
        process.kill()


@pytest.fixture
def watch(request):
    def watch(cluster, *words, output=subprocess.PIPE):
        api = ["--management-url", cluster.management_url] if cluster.has_alarms else []
        process = subprocess.Popen(
            [sys.executable, "-m", "pytest_queuelag.cli", "watch", *words, *api],
            env={**os.environ, "QUEUELAG_URL": cluster.url, "TERM": "xterm", "COLUMNS": "120"},
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
        )
        request.addfinalizer(lambda: process.__exit__(None, None, None))
        request.addfinalizer(process.kill)
        return process

    return watch


def test_a_terminal_shows_a_kafka_backlog_draining_until_ctrl_c(kafka_cluster, queuelag, watch):
    orders, (screen, terminal) = kafka_cluster.queue("orders"), pty.openpty()
    with (
        open(screen, "rb", buffering=0) as reader,
        open(terminal, "wb") as writer,
        queuelag.start(orders, preload(10_000), Workers(4, work="40ms"), drain=0) as live,
    ):
        process, shown = (
            watch(kafka_cluster, "--queue", "orders", "--group", orders.group, "--duration=40s", output=writer),
            [],
        )

        def appears(pattern):
            while select.select([reader], [], [], 0)[0]:
                shown.append(reader.read(2**16))
            return re.search(pattern, re.sub(r"\x1b\[[\d;]*m", "", b"".join(shown).decode(errors="replace")))

        wait_for("a forecast in the table", lambda: appears(r"draining [\d.]+/s +in [\d.]+ s"), timeout=PATIENCE)
        process.send_signal(signal.SIGINT)
        pattern = r"(\d+) s  orders: backlog ([\d,]+); trend draining (\d+)/s; drains in ([\d.]+) s; oldest >"
        result = wait_for("the result", lambda: appears(pattern), timeout=PATIENCE)
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")
    watched, backlog, rate, seconds = (float(figure.replace(",", "")) for figure in result.groups())
    assert watched < 40
    assert backlog < live.recording.counts.confirmed
    assert rate == pytest.approx(100, rel=0.3)
    assert seconds == pytest.approx(backlog / rate, rel=0.03)


def test_watch_outlives_the_brokers_absence_and_changes_nothing(rabbitmq_cluster, watch):
    queues, (port,) = [rabbitmq_cluster.queue(name, type="classic") for name in ("orders", "refunds")], free_ports(1)
    rabbitmq_cluster.admin.ask(
        lambda api: api.request(
            "POST",
            *("exchanges", "/", "amq.default", "publish"),
            body={"properties": {}, "routing_key": "orders", "payload": "1", "payload_encoding": "string"},
        )
    )
    process = watch(rabbitmq_cluster, "--queue", "orders", "refunds", "--metrics", str(port), "--duration=50")
    brief = watch(rabbitmq_cluster, "--queue", "refunds", "--duration=500ms", "--json")

    def scraped(metric, value):
        text = get(f"http://127.0.0.1:{port}/metrics").text
        return f'queuelag_{metric}{{broker="rabbitmq",queue="orders"}} {value}' in text and text

    wait_for("a reading", lambda: scraped("backlog_messages", 1), timeout=PATIENCE)
    (status,) = json.loads(brief.communicate(timeout=PATIENCE)[0])
    assert (brief.returncode, status["name"], status["trend"]) == (3, "refunds", "inconclusive")
    with rabbitmq_cluster.nodes[0].frozen():
        blind = wait_for("a failed reading", lambda: scraped("up", 0), timeout=PATIENCE)
    wait_for("a reading again", lambda: scraped("backlog_messages", 1), timeout=PATIENCE)
    process.terminate()
    out, errors = process.communicate(timeout=PATIENCE)
    assert not re.search(r'queuelag_backlog_messages.*"orders"', blind)
    assert (process.returncode, errors) == (3, f"metrics at http://127.0.0.1:{port}/metrics\n")
    assert "orders: backlog 1; trend inconclusive" in out
    assert "refunds: backlog" in out
    assert "\x1b" not in out
    assert urlsplit(rabbitmq_cluster.url).password not in out + blind
    assert [(backlog.ready, backlog.consumers) for backlog in (queue.backlog() for queue in queues)] == [(1, 0), (0, 0)]


def test_the_dashboard_and_watch_see_300_arrive_and_100_finish(rabbitmq_cluster, queuelag, prometheus, watch):
    (api, port), orders = prometheus, rabbitmq_cluster.queue("orders")
    wait_for("Prometheus to scrape", lambda: get(f"{api}/targets").json()["data"]["activeTargets"], timeout=PATIENCE)
    queuelag._metrics = str(port)
    with queuelag.start(orders, steady(300, "2m"), Workers(10, work="100ms"), drain=0) as live:
        process = watch(rabbitmq_cluster, "--queue", "orders", "--duration", "20")
        growing = next((line for line in process.stdout if "trend growing" in line), "")
        process.terminate()
        now, elapsed = time.time(), live.sample.at
        plugin = "".join(
            get(url + view).text for url in rabbitmq_cluster.prometheus_urls for view in ("", "/per-object")
        )
        live.end_load()
    assert (process.wait(PATIENCE), process.stderr.read()) == (1, "")
    growth = re.search(r"growing (\d+)/s; drains never; .* consumers 10$", growing)[1]
    assert int(growth) == pytest.approx(200, rel=0.35)

    # A scrape that a busy machine lets time out ends every series until the next, so ask at the last one that worked.
    (scrapes,) = get(f"{api}/query", query="queuelag_backlog_messages[1m]", time=now).json()["data"]["result"]
    scraped = scrapes["values"][-1][0]
    elapsed -= now - scraped
    seen = {}
    for panel in json.loads((COMPOSE / "grafana/queuelag.json").read_text())["panels"]:
        for target in panel.get("targets", ()):
            query = target["expr"].replace("$queue", "orders").replace("$__rate_interval", "5s")
            (series,) = get(f"{api}/query", query=query, time=scraped).json()["data"]["result"]
            seen[re.match(r"\w+", target["legendFormat"])[0]] = float(series["value"][1])
    # A message that is taken at t arrived at t/3. A percentile is only as fine as the histogram's buckets.
    lag = 2 * elapsed / 3
    assert lag / 2.5 < seen.pop("p99") < lag * 2.5
    expected = {"backlog": 200 * elapsed, "growth": 200, "arrival": 300, "throughput": 100, "oldest": lag}
    assert seen == pytest.approx(expected, rel=0.35)

    metrics = QueueMetrics(live.recording.setup)
    for entry in live.recording.history.entries:
        metrics.add(entry)
    offered = {reading.name for reading in in_other_names(metrics, ())}
    elsewhere = {name for name in offered if re.search("detailed|unacknowledged|ack_total|rabbitmq_node_", name)}
    assert offered - elsewhere <= set(re.findall(r"^\w+", plugin, re.MULTILINE))
    assert 'rabbitmq_queue_messages_ready{vhost="/",queue="orders"}' in plugin
