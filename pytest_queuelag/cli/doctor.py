"""`queuelag doctor`."""

import json
import platform
import shutil
from dataclasses import asdict
from importlib.metadata import version
from typing import Annotated

import typer

from .. import brokers
from ..errors import EXIT_CODES, BrokerError
from ..runtime.nodes.base import Need
from ..settings import Settings


def command(as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False) -> None:
    """Say what this machine has for running brokers, what it lacks, and how to mend that."""
    from ..recording.recording import aligned
    from ..runtime.nodes.choice import chosen

    settings = Settings.gather(flag=lambda _: None, ini=lambda _: None)
    started = [name for name in settings.brokers(brokers.NAMES) if not settings.url(name)]
    runtime = chosen(settings.checked_runtime)
    needs = {
        "docker": _docker([settings.image(name) for name in started]),
        "process": [need for name in started for need in brokers.cluster_class(name).local_needs()],
        "alerts": [
            Need(
                "promtool", shutil.which("promtool") or "", "`apt-get install prometheus` or `brew install prometheus`"
            )
        ],
    }
    ready = not started or all(need.found for need in needs[runtime])
    if as_json:
        found = {purpose: [asdict(need) for need in those] for purpose, those in needs.items()}
        print(json.dumps({"ready": ready, "runtime": runtime, "needs": found}, indent=2))
    else:
        print(f"pytest-queuelag {version('pytest-queuelag')}, Python {platform.python_version()}")
        titles = {
            "docker": "To run nodes in Docker",
            "process": "To run nodes as processes",
            "alerts": "For the alert checks",
        }
        for purpose, those in needs.items():
            rows = [("ok     " if n.found else "MISSING", f"{n.name}: {n.found or n.remedy}") for n in those]
            print(f"\n{titles[purpose]}:\n{aligned(rows)}")
        outcome = "Ready" if ready else "Not ready"
        print(f"\n{outcome}: the fixtures will use the {runtime} runtime." if started else "\nEvery broker has a URL.")
    raise typer.Exit(EXIT_CODES["pass" if ready else "fail"])


def _docker(images: list[str]) -> list[Need]:
    from ..runtime.nodes import engine

    try:
        found = [Need("Docker engine", engine.engine_version(), "")]
    except BrokerError:
        return [Need("Docker engine", "", engine.REMEDY)]
    for image in images:
        try:
            with engine.docker_errors("find it"):
                here = engine.has_image(image)
                where = (
                    "here" if here else engine.engine().images.get_registry_data(image) and "to be pulled on first use"
                )
        except BrokerError:
            where = ""
        found.append(Need(image, where, f"`docker pull {image}` says why; or set QUEUELAG_RUNTIME=process"))
    return found
