"""RabbitMQ as a service of a Compose file."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from urllib.parse import quote

from ...runtime.nodes.base import LOOPBACK
from ..composed import BrokerService, login
from .clients.address import credentials_of, vhost_of
from .nodes.config import AMQP_PORT, DEFAULTS, MANAGEMENT_GAP, MANAGEMENT_PORT

PLUGINS, ADVANCED = "/etc/rabbitmq/enabled_plugins", "/etc/rabbitmq/advanced.config"
STATISTICS = "/etc/rabbitmq/conf.d/zz-queuelag.conf"


class RabbitService(BrokerService):
    images = "rabbitmq.*(?<!exporter)"
    usual_port = AMQP_PORT
    schemes = "(?:py)?amqp"

    def is_configured(self) -> bool:
        return "rabbitmq-server" in " ".join(self.service.words) or AMQP_PORT in self.service.ports

    def client_ports(self) -> list[int]:
        by_file = self._setting(r"listeners\.tcp\.\w+").rpartition(":")[2]
        return [_port(by_file or self.service.value("RABBITMQ_NODE_PORT", "RABBITMQ_NODE_PORT_NUMBER"), AMQP_PORT)]

    def publish(self, port: int) -> dict[int, int]:
        management = _port(self._setting(r"management\.(?:tcp|listener)\.port"), MANAGEMENT_PORT)
        return {**super().publish(port), management: port + MANAGEMENT_GAP}

    def settings(self, port: int) -> Mapping[str, str]:
        prefix = self._setting(r"management\.path_prefix")
        return {"management_url": f"http://{LOOPBACK}:{port + MANAGEMENT_GAP}{prefix}"}

    def extra_files(self, read: Callable[[str], str]) -> dict[str, str]:
        """Turns on the management API, and makes its counts as fresh as those of the fixtures' nodes."""
        files, names = {}, ["collect_statistics_interval", "management_agent.disable_metrics_collector"]
        plugins = re.findall(r"\w+", re.sub("%.*", "", read(PLUGINS)))
        if "rabbitmq_management" not in plugins:
            files[PLUGINS] = f"[{','.join([*plugins, 'rabbitmq_management'])}].\n"
        if not (read(ADVANCED) or self.service.is_mounted(ADVANCED) or self.service.is_mounted(STATISTICS)):
            files[ADVANCED] = f"[{{rabbit, [{{quorum_tick_interval, {DEFAULTS[names[0]]}}}]}}].\n"
            names.append("cluster_name")  # which tells the harness that the counts are fresh
        return {**files, STATISTICS: "".join(f"{name} = {DEFAULTS[name]}\n" for name in names)}

    def urls(self, address: str, of_clients: Sequence[str]) -> list[str]:
        """The default user comes first, since it may use the management API."""
        value = self.service.value
        user = value("RABBITMQ_DEFAULT_USER", "RABBITMQ_USERNAME") or self._setting("default_user")
        password = value("RABBITMQ_DEFAULT_PASS", "RABBITMQ_PASSWORD") or self._setting("default_pass")
        vhost = value("RABBITMQ_DEFAULT_VHOST", "RABBITMQ_VHOST") or self._setting("default_vhost") or "/"
        path = quote(vhost_of(of_clients[0]) if of_clients else vhost, safe="")
        default = (user or "guest", password or "guest")
        users = [*self._defined_users(), default, *map(credentials_of, of_clients)]
        # A password that everyone knows is left out, or each "guest" in a log would be masked.
        return [f"amqp://{'' if each == ('guest', 'guest') else login(*each)}{address}/{path}" for each in users]

    def _defined_users(self) -> list[tuple[str, str]]:
        """Returns the users of a definitions file that has their passwords in plain text."""
        users: list[tuple[str, str]] = []
        for text in self.service.files.values():
            with suppress(ValueError, TypeError, KeyError):
                users += [(user["name"], user["password"]) for user in json.loads(text)["users"] if "password" in user]
        return users

    def _setting(self, key: str) -> str:
        return self.service.configured(rf"{key}[ \t]*=[ \t]*(\S+)")


def _port(text: str, default: int) -> int:
    return int(text) if text.isdigit() else default
