"""Gives each setting a flag and an ini option, and reads them."""

from contextlib import suppress
from dataclasses import fields
from functools import partial
from typing import Any

import pytest

from ..settings import Settings
from .stash import SETTINGS


class Options:
    def __init__(self, parser: pytest.Parser) -> None:
        self._parser = parser
        self._helps: dict[str, str] = {}
        group = parser.getgroup("queuelag", "queue lag tests")
        for setting in fields(Settings):
            name = f"queuelag_{setting.name}"
            default = f" (default: {setting.default})" if setting.default else ""
            self._helps[name] = help = f"{setting.metadata['help']}{default}"
            group.addoption(f"--{name.replace('_', '-')}", metavar=setting.name.split("_")[-1].upper(), help=help)
            if setting.name == "broker":
                parser.addini(name, help, type="linelist")
            else:
                parser.addini(name, help)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[SETTINGS] = Settings.gather(config.getoption, partial(self._ini, config))

    def _ini(self, config: pytest.Config, name: str) -> Any:
        """An option's value. pytest's native TOML converts nothing, so the option takes the type that it has there."""
        with suppress(TypeError, pytest.UsageError):
            return config.getini(name)
        with suppress(TypeError, pytest.UsageError):
            self._parser.addini(name, self._helps[name], type="int")
            return config.getini(name)
        self._parser.addini(name, self._helps[name], type="string")
        return config.getini(name)
