"""Compose files as people write them, on a real engine."""

import subprocess
import sys
from pathlib import Path

import pytest
import requests

from pytest_queuelag import HarnessError, checks, steady
from pytest_queuelag.recording.entries import SlotTraffic, Usage
from pytest_queuelag.runtime.nodes.engine import engine
from pytest_queuelag.waiting import wait_for

HERE = Path(__file__).parent
PASSWORD = "not$so-secret"


def made_by(project):
    api, label = engine().api, {"label": f"com.docker.compose.project={project}"}
    return {
        "containers": api.containers(all=True, filters=label),
        "networks": api.networks(filters=label),
        "volumes": api.volumes(filters=label)["Volumes"],
        "images": api.images(f"{project}-*"),
    }


def finished_through_the_relay(run):
    return sum({(each.consumer, each.slot): each.finished for each in run.history.all(SlotTraffic)}.values())


@pytest.fixture
def own_stack(queuelag_settings):
    """Returns a function that describes the user's own container, volume and image, which have the file's names."""
    client, tag = engine(), "queuelag-test-shop/app"
    client.images.get(queuelag_settings.redis_image).tag(tag)
    volume = client.volumes.create("queuelag-test-shop-data")
    container = client.containers.create(tag, name="queuelag-test-redis")
    yield lambda: (
        client.images.get(tag).id,
        client.volumes.get(volume.name).attrs,
        client.api.inspect_container(container.id),
    )
    container.remove(v=True)
    volume.remove()
    client.images.remove(tag)


def test_a_service_is_scaled_killed_and_deployed_beside_the_users_own_stack(queuelag, own_stack, queuelag_output):
    before = own_stack()
    stack = queuelag.compose(HERE / "shop", broker="redis")
    made = made_by(stack.project)
    assert all(made.values())
    assert {port["IP"] for each in made["containers"] for port in each["Ports"] if "IP" in port} == {"127.0.0.1"}

    def schema():
        try:
            return requests.get(f"http://{stack.address('api')}/schema", timeout=5).text
        except requests.ConnectionError:
            return None

    assert wait_for("the API", schema, timeout=30) == "migrated\n"

    orders = stack.cluster.queue("orders", group="workers")
    with queuelag.start(orders, load=steady(20, "2m"), consumers=stack.service("worker"), drain=0) as live:
        live.scale(1)
        with live.consumers_paused():
            live.wait(0.2)
        with live.consumers_killed():
            live.wait(0.2)
        live.deploy()
        live.wait(1.5)
        live.end_load()
    run = live.recording
    assert (run.setup.consumers.count, run.setup.consumers.observed) == (2, True)
    assert finished_through_the_relay(run) > 0
    assert any(usage.cpu > 0 for usage in run.history.all(Usage))
    logs = [path.read_text() for path in queuelag_output.folder.glob("run-1-*.log")]
    assert logs == ["connecting with ***\n"] * 4

    queuelag.close()
    assert not any(made_by(stack.project).values())
    assert own_stack() == before
    assert not (HERE / "shop/state").exists()


def test_a_failed_migration_shows_its_log_without_the_password(queuelag):
    migration = "echo no table for $REDIS_PASSWORD; touch /app/written"
    with pytest.raises(HarnessError) as caught:
        queuelag.compose(HERE / "shop", env={"MIGRATION": migration})
    for part in ("'migrate' exited with code 1", "no table for ***", "writable="):
        assert part in str(caught.value)
    assert PASSWORD not in str(caught.value)
    assert not (HERE / "shop/written").exists()


def test_all_is_removed_after_kill_9():
    script = (
        "import sys; from pytest_queuelag import Queuelag; "
        "print(Queuelag(None).compose(sys.argv[1]).project, flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, HERE / "shop"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        project = child.stdout.readline().strip()
        assert project
        assert all(made_by(project).values())
        child.kill()
    wait_for("the reaper", lambda: not any(made_by(project).values()), timeout=60, interval=0.5)


def test_kafka_with_only_an_inner_listener_is_reached_and_observed(queuelag):
    stack = queuelag.compose(HERE / "kafka/compose.yml", broker="kafka")
    orders = stack.cluster.queue("orders", partitions=2, group="workers")
    run = queuelag.run(orders, load=steady(20, "1s"), consumers=stack.service("worker"))
    run.expect(checks.drains_within("60s"))
    assert finished_through_the_relay(run) == 20
