"""`queuelag doctor`."""

import json
import platform
import shutil
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Annotated

import typer

from .. import brokers
from ..errors import EXIT_CODES, BrokerError
from ..runtime.nodes.base import Need
from ..runtime.posix import IS_POSIX, NEEDS_POSIX
from ..settings import Settings
from . import host_option

PROMTOOL_REMEDY = "`apt-get install prometheus` or `brew install prometheus`"


def command(as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False) -> None:
    """Say what this machine has for running brokers, what it lacks, and how to fix that."""
    from ..recording.recording import aligned
    from ..runtime.nodes.choice import chosen

    settings = Settings.gather(flag=lambda _: None, ini=lambda _: None)
    started = [name for name in settings.brokers() if not settings.url(name)]
    runtime = chosen(settings.checked_runtime)
    needs = {"pytest": [Need("Linux or macOS", platform.system() if IS_POSIX else "", NEEDS_POSIX), host_option.need()]}
    if IS_POSIX:
        needs["docker"] = _docker([settings.image(name) for name in started if settings.image(name)])
        needs["process"] = [need for name in started for need in brokers.cluster_class(name).local_needs()]
        needs["alerts"] = [Need("promtool", shutil.which("promtool") or "", PROMTOOL_REMEDY)]
    can_test = all(need.found for need in needs["pytest"])
    ready = can_test and (not started or all(need.found for need in needs[runtime]))
    if as_json:
        found = {purpose: [asdict(need) for need in those] for purpose, those in needs.items()}
        print(json.dumps({"ready": ready, "runtime": runtime, "needs": found}, indent=2))
    else:
        print(f"pytest-queuelag {version('pytest-queuelag')}, Python {platform.python_version()}")
        titles = {
            "pytest": "To run load tests with pytest",
            "docker": "To run nodes in Docker",
            "process": "To run nodes as processes",
            "alerts": "For the alert checks",
        }
        for purpose, those in needs.items():
            rows = [("ok     " if n.found else "MISSING", f"{n.name}: {n.found or n.remedy}") for n in those]
            print(f"\n{titles[purpose]}:\n{aligned(rows)}")
        plan = f"the fixtures will use the {runtime} runtime" if started else "every broker has a URL"
        print(f"\n{'Ready' if ready else 'Not ready'}: {plan if can_test else 'pytest cannot run load tests here'}.")
    raise typer.Exit(EXIT_CODES["pass" if ready else "fail"])


def _docker(images: list[str]) -> list[Need]:
    from ..runtime.nodes import engine, location
    from ..runtime.nodes.containers import try_ports
    from ..runtime.nodes.images import can_be_pulled, local_name, mirrored

    try:
        found = [Need("Docker engine", engine.engine_version(), "")]
    except BrokerError:
        return [Need("Docker engine", "", engine.REMEDY)]
    try:
        location.require_same_host()
        with engine.docker_errors("find the images"):
            here = {image: name for image in images if (name := local_name(image))}
        if here:
            try_ports(next(iter(here.values())))
    except BrokerError as error:
        return [*found, Need("The nodes' ports", "", str(error))]
    own = location.own_container()
    how = f"forwarded into this container, over the network {own.network}" if own else "published on loopback"
    found.append(Need("The nodes' ports", how if here else "not tried, as no image is here yet", ""))
    for image in images:
        where = "here" if image in here else ""
        with suppress(BrokerError), engine.docker_errors("find it"):
            if not where and can_be_pulled(image):
                where = "to be pulled on first use"
        name = here.get(image, mirrored(image))
        found.append(Need(name, where, f"`docker pull {name}` says why; or set QUEUELAG_RUNTIME=process"))
    return found
