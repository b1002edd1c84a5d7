"""Redis as a service of a Compose file."""

import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from ..composed import BrokerService, login
from .config import PORT


class RedisService(BrokerService):
    images = "redis|valkey|redis-stack(-server)?"
    usual_port = PORT
    schemes = "redis"

    def is_configured(self) -> bool:
        return bool(re.search("(redis|valkey)-server", " ".join(self.service.words))) or PORT in self.service.ports

    def client_ports(self) -> list[int]:
        port = self._option("port") or self.service.value("REDIS_PORT_NUMBER")
        return [int(port) if port.isdigit() else PORT]

    def urls(self, address: str, of_clients: Sequence[str]) -> list[str]:
        """The database is that of the first client."""
        clients = [urlsplit(url) for url in of_clients]
        database = clients[0].path.strip("/") if clients else ""
        own = self._option("requirepass") or self.service.value("REDIS_PASSWORD", "VALKEY_PASSWORD")
        users = [("", own), *((unquote(each.username or ""), unquote(each.password or "")) for each in clients)]
        logins = [login(user or "default", password) for user, password in users if password]
        return [f"redis://{each}{address}/{database if database.isdigit() else 0}" for each in (*logins, "")]

    def _option(self, name: str) -> str:
        """Reads an option from the command, from a shell's script, or from a mounted redis.conf."""
        service, words = self.service, self.service.words
        if f"--{name}" in words[:-1]:
            return words[words.index(f"--{name}") + 1]
        script = " ".join([*words, service.value("REDIS_ARGS", "REDIS_EXTRA_FLAGS")])
        if not (found := re.search(rf"""\b{name} +(?:"([^"]*)"|'([^']*)'|(\$\(.*?\)|[^\s"';]+))""", script)):
            return service.configured(rf"{name}[ \t]+(.+?)")
        if found[2] is not None:
            return found[2]
        return re.sub(
            r"\$(?:\(cat +(\S+?)\)|\{(\w+)[^}]*\}|(\w+))",
            lambda use: service.files.get(use[1], "").strip() if use[1] else service.value(use[2] or use[3]),
            found[1] or found[3] or "",
        )
