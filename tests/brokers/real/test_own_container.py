"""A testcontainer of the user's stands in for a fixture's own broker."""

import pytest
import redis
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from pytest_queuelag import Workers, checks, cluster_at, preload
from pytest_queuelag.waiting import wait_for


@pytest.fixture
def my_redis(queuelag_settings, monkeypatch):
    """The URL of a server with a key of the user's. After the test, the server must be just as it was."""
    monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
    container = DockerContainer(queuelag_settings.redis_image, command="redis-server --protected-mode no")
    container.ports["6379"] = ("127.0.0.1", None)
    with container:
        wait_for("Redis to start", lambda: b"Ready to accept" in container.get_logs()[0], timeout=60)
        url = f"redis://127.0.0.1:{container.get_exposed_port(6379)}/0"
        with redis.Redis.from_url(url) as client:
            client.set("theirs", 1)
            settings = client.config_get("*")
            yield url
            assert (client.keys(), client.config_get("*")) == ([b"theirs"], settings)


@pytest.fixture
def redis_broker(my_redis):
    with cluster_at(my_redis) as cluster:
        yield cluster


@pytest.mark.parametrize("broker_cluster", ["redis"], indirect=True)
def test_the_fixtures_use_the_users_container_and_leave_it_as_it_was(broker_cluster, my_redis, queuelag):
    run = queuelag.run(broker_cluster.queue("orders"), preload(20), Workers(1), expect=checks.nothing_lost())
    assert (broker_cluster.url, run.counts.processed) == (my_redis, 20)
