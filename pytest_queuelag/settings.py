"""The settings that a flag, an environment variable or the pytest ini can give."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from .brokers import registered
from .errors import UsageError


def _setting(default: str, help: str, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"help": help})


def _with_each_brokers_fields(cls: type) -> type:
    """Adds fields such as `kafka_url`. A URL may hold a password, so it stays out of the repr."""
    for prefix, broker in registered().items():
        for name, setting in broker.settings.items():
            cls.__annotations__[f"{prefix}_{name}"] = str
            setattr(cls, f"{prefix}_{name}", _setting(setting.default, setting.help, secret=name.endswith("url")))
    return cls


@dataclass(frozen=True)
@_with_each_brokers_fields
class Settings:
    """The plugin's own settings, and those that each registered broker declares."""

    broker: str = _setting(
        "rabbitmq,kafka",
        "the brokers that broker_cluster takes in turn, comma-separated: rabbitmq, kafka, redis, sqs or an added one",
    )
    runtime: str = _setting("auto", "where broker nodes run: docker, process, or auto for Docker if an engine answers")
    keep: str = _setting("", "leave the clusters running for this long after pytest, such as 30m, for the next run")
    faults: str = _setting("refuse", "whether faults may disturb an existing broker: refuse or allow")
    output: str = _setting(".queuelag", "the folder for recordings and logs, relative to pytest's rootdir")
    baseline: str = _setting("", "fail the tests whose measures are worse than in this file")
    save_baseline: str = _setting("", "save the measures of the tests that pass in this file")
    metrics: str = _setting("", "serve a live run's Prometheus metrics on this port of loopback, or on host:port")

    @classmethod
    def gather(cls, flag: Callable[[str], str | None], ini: Callable[[str], object]) -> "Settings":
        """A flag beats the environment, which beats the ini. Both functions take names like queuelag_output."""
        given = {}
        for setting in fields(cls):
            name = f"queuelag_{setting.name}"
            if value := flag(name) or os.environ.get(name.upper()) or ini(name):
                given[setting.name] = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        return cls(**given)

    def brokers(self) -> list[str]:
        """The names in --queuelag-broker, with commas or spaces between them, or written as a TOML list."""
        chosen = list(dict.fromkeys(re.findall(r"""[^\s,\[\]"']+""", self.broker.lower()) or [self.broker]))
        for name in chosen:
            _require("broker", name, list(registered()))
        return chosen

    def of(self, broker: str) -> dict[str, str]:
        """One broker's own settings, under their short names, such as "url"."""
        return {name: getattr(self, f"{broker}_{name}") for name in registered()[broker].settings}

    def image(self, broker: str) -> str:
        return self.of(broker).get("image", "")

    def url(self, broker: str) -> str:
        return self.of(broker).get("url", "")

    @property
    def checked_runtime(self) -> str:
        _require("runtime", self.runtime, ["auto", "docker", "process"])
        return self.runtime

    @property
    def allow_faults(self) -> bool:
        _require("faults", self.faults, ["refuse", "allow"])
        return self.faults == "allow"


def _require(setting: str, value: str, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise UsageError(
            f"--queuelag-{setting} (or QUEUELAG_{setting.upper()}, or queuelag_{setting} in the ini) "
            f"must be {' or '.join(allowed)}, not {value!r}"
        )
