"""What keeps a stack apart from the user's own, on files that real Compose reads."""

import re

import pytest

from pytest_queuelag import UsageError
from tests.support.wording import snapshot


def test_each_setting_that_reaches_outside_is_refused_with_its_line(read, tmp_path):
    text = """
        x-shared: &shared
          network_mode: host
        include: [more.yml]
        services:
          redis: {image: redis, ports: ["6379:6379"]}
          merged:
            <<: *shared
            image: app
          extended:
            extends: {file: base.yml, service: base}
          proxy:
            image: traefik
            volumes:
              - old:/old
              - /var/run/docker.sock:/var/run/docker.sock
              - disk:/disk
            environment:
              MAIL: smtp://host.docker.internal:25
              CACHE: redis://:hunter22@host.docker.internal:6379
            networks:
              shared:
              fixed: {ipv4_address: 10.9.0.2}
          unused: {image: app, network_mode: host, profiles: [debug]}
        volumes:
          old:
            external: true
          disk:
            driver_opts: {type: none, o: bind, device: /srv/data}
        networks:
          shared: {external: true}
          fixed: {ipam: {config: [subnet: 10.9.0.0/24]}}
    """
    files = {
        "more.yml": "services:\n  included:\n    image: app\n    external_links: [db]",
        "base.yml": "services:\n  base:\n    image: app\n    volumes_from: ['container:db']",
    }
    with pytest.raises(UsageError) as caught:
        read(text, files=files)
    places = re.findall(r"(\w+\.yml:\d+):", message := str(caught.value).replace(f"{tmp_path}/", ""))
    assert sorted(places) == sorted(
        ["base.yml:4", "more.yml:4", *(f"compose.yml:{n}" for n in (2, 15, 19, 22, 26, 28, 30))]
    )
    assert "hunter22" not in message
    snapshot(message)


def test_fixed_names_ports_and_folders_become_the_projects_own(read, tmp_path):
    text = """
        services:
          redis:
            image: redis
            pull_policy: always
            container_name: cache
            ports: ["6379", "0.0.0.0:53:53/udp"]
            volumes: ["./dump:/data", "named:/named"]
          api:
            build: {context: ., tags: [shop/api:stable]}
            image: shop/api
            ports: ["8000-8001:8000-8001"]
            labels: [traefik.enable=true]
            volumes: [".:/app", "./out:/out", "./missing:/missing"]
          worker: {image: shop/api, depends_on: [redis], environment: {PRICE: $$5}}
        volumes:
          named: {name: shop-data}
        networks:
          default: {name: shop, internal: true, ipam: {config: [subnet: 10.9.0.0/24]}}
    """
    override = "services: {api: {ports: [{target: 9000, published: 9000}]}}"
    files = {".env": "COMPOSE_PROJECT_NAME=shop", "dump/x": "", "out/x": "", "compose.override.yml": override}
    stack = read(text, files=files, writable=["out"], publish={"worker": 9100})
    model = stack._model
    redis, api, worker = (model["services"][name] for name in ("redis", "api", "worker"))
    names = [
        model["name"],
        api["image"],
        *(each["name"] for kind in ("volumes", "networks") for each in model[kind].values()),
    ]
    assert all(name.startswith(stack.project) for name in names)
    assert (worker["image"], redis["pull_policy"], worker["environment"]["PRICE"]) == (api["image"], "missing", "$5")
    assert not {"container_name", "tags", "traefik.enable", "ipam"} & {
        *redis,
        *api["build"],
        *api["labels"],
        *model["networks"]["default"],
    }
    assert redis["networks"] == {"default": {"aliases": ["cache"]}, "queuelag": {"aliases": ["cache"]}}
    ports = [*redis["ports"], *api["ports"], *worker["ports"]]
    assert [port["target"] for port in ports] == [6379, 53, 8000, 8001, 9000, 9100]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports if int(port["published"]) >= 20000}) == 6
    assert stack.address("api", 9000) == f"127.0.0.1:{api['ports'][2]['published']}"
    mounts = {
        each["target"]: (each["type"], each.get("read_only", False)) for each in redis["volumes"] + api["volumes"]
    }
    volume = ("volume", False)
    assert mounts == {
        "/data": volume,
        "/named": volume,
        "/missing": volume,
        "/app": ("bind", True),
        "/out": ("bind", False),
    }
    for mistake in (("api",), ("api", 5), ("db",)):
        with pytest.raises(UsageError) as caught:
            stack.address(*mistake)
        snapshot(caught.value)


def test_an_invalid_file_is_a_usage_error_without_its_password(read):
    with pytest.raises(UsageError) as caught:
        read("services:\n  redis:\n    image: redis\n    environment:\n      REDIS_PASSWORD: hunter${22")
    assert "REDIS_PASSWORD" in str(caught.value)
    assert "hunter" not in str(caught.value)
