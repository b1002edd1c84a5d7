"""Kafka as a service of a Compose file. It gets one more listener, which advertises a port of the host's loopback."""

import re
from collections.abc import Sequence

from ...errors import UsageError
from ...runtime.nodes.base import LOOPBACK
from ..composed import BrokerService

LISTENER = "QUEUELAG"
LISTENERS, ADVERTISED, PROTOCOLS = "listeners", "advertised.listeners", "listener.security.protocol.map"
_USUAL_PROTOCOLS = {name: name for name in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")}
_LISTENER = re.compile(r"(\w+)://([^,]*):(\d+)")


class KafkaService(BrokerService):
    images = "(cp-|cp-enterprise-)?kafka(-native)?|cp-server|confluent-local"
    usual_port = 9092
    schemes = "kafka"
    several_nodes = True

    def is_configured(self) -> bool:
        return bool(self._listeners())

    def client_ports(self) -> list[int]:
        protocols = self._protocols()
        return [port for name, port in self._listeners().items() if protocols.get(name) == "PLAINTEXT"]

    def publish(self, port: int) -> dict[int, int]:
        if not (listeners := self._listeners()):
            raise UsageError(
                f"the service {self.service.name!r} does not show Kafka's listeners. State them in its environment, as "
                "KAFKA_LISTENERS and KAFKA_ADVERTISED_LISTENERS, in its command, or in a mounted server.properties"
            )
        # As Confluent's images do, a node without `listeners` listens at the ports that it advertises.
        bound = self._get(LISTENERS) or ",".join(f"{name}://0.0.0.0:{own}" for name, own in listeners.items())
        advertised = self._get(ADVERTISED) or ",".join(f"{name}://:{own}" for name, own in listeners.items())
        # A client that was sent to the host would find the user's own stack there.
        advertised = _LISTENER.sub(
            lambda each: (
                f"{each[1]}://{self.service.name}:{listeners.get(each[1].upper(), each[3])}"
                if each[2].endswith(".internal")
                else each[0]
            ),
            advertised,
        )
        protocols = {**self._protocols(), LISTENER: "PLAINTEXT"}
        self._set(PROTOCOLS, ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()))
        self._set(LISTENERS, f"{bound},{LISTENER}://0.0.0.0:{port}")
        self._set(ADVERTISED, f"{advertised},{LISTENER}://{LOOPBACK}:{port}")
        return {port: port}

    def urls(self, address: str, of_clients: Sequence[str]) -> list[str]:
        return [f"kafka://{address}"]

    def _listeners(self) -> dict[str, int]:
        """Returns the port of each listener that takes clients."""
        found = _LISTENER.findall(self._get(LISTENERS) or self._get(ADVERTISED))
        return {name.upper(): int(port) for name, _, port in found if name.upper() not in self._controllers()}

    def _controllers(self) -> list[str]:
        return re.findall(r"\w+", self._get("controller.listener.names").upper())

    def _protocols(self) -> dict[str, str]:
        stated = dict(re.findall(r"(\w+):(\w+)", self._get(PROTOCOLS).upper()))
        return stated or {**dict.fromkeys(self._controllers(), "PLAINTEXT"), **_USUAL_PROTOCOLS}

    def _get(self, key: str) -> str:
        """The command overrides the environment, and that overrides a file."""
        in_words = [found[1] for word in self.service.words for found in re.finditer(_in_word(key), word)]
        variables = (_variable(prefix, key) for prefix in ("KAFKA_CFG_", "KAFKA_"))
        return in_words[-1] if in_words else self.service.value(*variables) or self.service.configured(_in_file(key))

    def _set(self, key: str, value: str) -> None:
        """Writes a setting where the service has it, or else beside its listeners."""
        service = self.service
        for near in (key, ADVERTISED, LISTENERS):
            for index, word in reversed(list(enumerate(service.words))):
                if found := re.search(_in_word(near), word):
                    if near == key:
                        service.words[index] = f"{word[: found.start(1)]}{value}{word[found.end(1) :]}"
                    elif found.start() == 0:
                        service.words[index:index] = [f"{key}={value}", "--override"]
                    else:  # in a shell's script, either an option or a line of a file that it writes
                        gap = " --override " if word[: found.start()].rstrip().endswith("--override") else "\n"
                        service.words[index] = f"{word[: found.start()]}{key}={value}{gap}{word[found.start() :]}"
                    return
            for prefix in ("KAFKA_CFG_", "KAFKA_"):
                if service.env.get(_variable(prefix, near)):
                    service.env[_variable(prefix, key)] = value
                    return
            for path, text in service.files.items():
                if re.search(rf"(?m)^\s*{_in_file(near)}", text):
                    service.files[path] = f"{text}\n{key}={value}\n"  # of two lines with one key, the later counts
                    return


def _variable(prefix: str, key: str) -> str:
    return prefix + key.upper().replace(".", "_")


def _in_word(key: str) -> str:
    return rf"""(?<![\w.]){re.escape(key)}=["']?([^\s"'\\]+)"""


def _in_file(key: str) -> str:
    return rf"{re.escape(key)}[ \t]*=[ \t]*(\S.*?)"
