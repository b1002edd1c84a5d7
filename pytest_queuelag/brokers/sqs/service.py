"""Where the service is. Only an AWS address gets the user's credentials, or anything else of their AWS set-up."""

import os
import re
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

import boto3
import botocore.config
import botocore.configprovider
import botocore.loaders
import botocore.session

from ...errors import UsageError

LOCAL_ACCOUNT, LOCAL_REGION = "000000000000", "us-east-1"
NO_KEY = "unused"  # ElasticMQ checks none
COUNT_AGE = 60.0  # AWS's counts take up to a minute to catch up
_building = threading.Lock()  # threads may share a client, but not the session that makes it


@dataclass(frozen=True)
class Service:
    endpoint: str
    account: str = LOCAL_ACCOUNT
    aws_region: str | None = None

    @classmethod
    def given(cls, url: str) -> "Service":
        found = re.fullmatch(r"(https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?)(?:/(\d{12})(?:/([\w.-]*))?|/)?", url)
        host = found[1].partition("://")[2].partition(":")[0].lower() if found else ""
        if found and not host.endswith(_aws_domains()):
            return cls(found[1], found[2] or LOCAL_ACCOUNT)
        region = re.search(r"(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-\d+)\.", host)
        if not (found and found[3] and region and url.startswith("https")):
            raise UsageError(
                "the SQS URL must be a queue's URL, such as "
                "https://sqs.eu-west-1.amazonaws.com/123456789012/orders, or the address of an ElasticMQ, such as http://localhost:9324"
            )
        return cls(found[1], found[2], region[1])

    @property
    def count_age(self) -> float:
        return COUNT_AGE if self.aws_region else 0.0

    def queue_url(self, name: str) -> str:
        return f"{self.endpoint}/{self.account}/{name}"

    def client(self, timeout: float, connections: int) -> Any:
        """A boto3 client that never repeats a request: a second send would be a duplicate of our own making."""
        config = botocore.config.Config(
            connect_timeout=min(timeout, 5),
            read_timeout=timeout,
            retries={"total_max_attempts": 1},
            max_pool_connections=connections,
            parameter_validation=False,
            proxies=None if self.aws_region else {},
        )
        with _building:
            session = _users_session() if self.aws_region else _default_session()
            return session.client("sqs", self.aws_region or LOCAL_REGION, endpoint_url=self.endpoint, config=config)

    def environment(self) -> dict[str, str]:
        """The variables that point an AWS SDK at this service. For a local server, it then looks for no credentials."""
        region = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), self.aws_region or LOCAL_REGION)
        if self.aws_region:
            return region
        keys = {"AWS_ACCESS_KEY_ID": NO_KEY, "AWS_SECRET_ACCESS_KEY": NO_KEY, "AWS_SESSION_TOKEN": NO_KEY}
        return {**region, **keys, "AWS_ENDPOINT_URL_SQS": self.endpoint, "AWS_EC2_METADATA_DISABLED": "true"}


@cache
def _aws_domains() -> tuple[str, ...]:
    """How the host names of each of AWS's partitions end, from the list that comes with botocore."""
    loader = botocore.loaders.Loader([botocore.loaders.Loader.BUILTIN_DATA_PATH], include_default_search_paths=False)
    partitions = [partition["outputs"] for partition in loader.load_data("partitions")["partitions"]]
    return tuple(f".{partition[key]}" for partition in partitions for key in ("dnsSuffix", "dualStackDnsSuffix"))


@cache
def _users_session() -> boto3.Session:
    return boto3.Session()


@cache
def _default_session() -> boto3.Session:
    """A session in which every setting has its default, and is read from no variable and no file."""
    core = botocore.session.Session()
    store = core.get_component("config_store")
    defaults = {name: entry[2] for name, entry in botocore.configprovider.BOTOCORE_DEFAUT_SESSION_VARIABLES.items()}
    for name, value in {**defaults, "config_file": os.devnull, "credentials_file": os.devnull}.items():
        store.set_config_provider(name, botocore.configprovider.ConstantProvider(value))
    return boto3.Session(NO_KEY, NO_KEY, botocore_session=core)
