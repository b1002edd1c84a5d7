"""What the subcommands that send load share: their broker, and their output folder."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import brokers
from ..errors import UsageError
from ..settings import Settings

if TYPE_CHECKING:
    from ..brokers.cluster import Cluster

URL_HELP = "The broker's URL; or rabbitmq, kafka, redis or sqs, to start one."


@contextmanager
def cluster_for(url: str, management_url: str, *, allow_faults: bool = False) -> "Iterator[Cluster]":
    from ..run.clusters import Clusters
    from ..run.existing_queue import cluster_at

    if url not in brokers.registered():
        with cluster_at(url, management_url, allow_faults=allow_faults) as cluster:
            yield cluster
        return
    print(f"starting a {url} cluster", file=sys.stderr)
    # The name asks for a new cluster, whatever URL the environment holds for pytest.
    no_url: dict[str, Any] = {f"{url}_url": ""}
    with closing(Clusters(replace(Settings.gather(lambda _: None, lambda _: None), **no_url))) as clusters:
        cluster = clusters.get(url)
        try:
            yield cluster
        finally:
            cluster.reset()


def make_output_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--output must be a folder, and {folder} cannot be made: {error.strerror}") from None
