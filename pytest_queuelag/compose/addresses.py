"""Finds the broker's address in a service's settings, and puts another in its place."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from .model import Model, set_words, texts_of, words_of

_WAITS_FOR = re.compile(r"(wait[\w.-]*|tcp://)\s*$")  # what comes before an address that a script only waits for


@dataclass(frozen=True)
class NodeAddress:
    """How the services reach one node of the broker, and the port of loopback at which the harness does."""

    hosts: Collection[str]
    ports: Collection[int]
    usual_port: int  # for a URL without one
    schemes: str  # a regular expression
    published: int

    @property
    def _host(self) -> str:
        return rf"(?:{'|'.join(map(re.escape, self.hosts))})(?![\w.-])"

    def is_named_by(self, service: Model) -> bool:
        return any(re.search(rf"(?<![\w.-]){self._host}", text) for _, text in texts_of(service))

    def urls_in(self, service: Model) -> list[tuple[str, str]]:
        """Returns each of a service's URLs for this node, after the name of its variable."""
        pattern = rf"""\b{self.schemes}://(?:\S*@)?{self._host}[^\s"',;]*"""
        return [(name, url) for name, text in texts_of(service) for url in re.findall(pattern, text)]

    def redirect(self, service: Model, host: str, port: int) -> bool:
        """Changes a service to use another address for this node. Returns whether its settings had this one."""
        before, env = texts_of(service), service.setdefault("environment", {})
        for name, port_name in self.host_variables(service).items():
            if port_name:
                env[name], env[port_name] = host, str(port)
        for name, text in env.items():
            if text and "WAIT" not in name.upper():
                env[name] = self._replaced(text, f"{host}:{port}")
        words = words_of(service)
        pairs = zip(["", *words], words, strict=False)
        set_words(service, [self._replaced(word, f"{host}:{port}", previous) for previous, word in pairs])
        return texts_of(service) != before

    def host_variables(self, service: Model) -> dict[str, str]:
        """Returns each variable such as RABBITMQ_HOST, with the one for its port if there is one."""
        env, found = service.get("environment", {}), {}
        for name, text in env.items():
            parts = re.fullmatch(r"(?i)(.*?)(host(?:_?name)?|server|addr(?:ess)?)(.*)", name)
            if parts and text in self.hosts and "WAIT" not in name.upper():
                wanted = f"{parts[1]}port{parts[3]}".lower()
                ports = [other for other in env if other.lower() == wanted and env[other] in map(str, self.ports)]
                found[name] = ports[0] if ports else ""
        return found

    def _replaced(self, text: str, address: str, previous: str = "") -> str:
        if self.usual_port in self.ports:
            text = re.sub(rf"(\b{self.schemes}://(?:[^\s/]*@)?){self._host}(?![:@])", rf"\g<1>{address}", text)
        return re.sub(
            rf"(?<![\w.-]){self._host}:(?:{'|'.join(map(str, self.ports)) or '(?!)'})(?![\w@])",
            lambda found: found[0] if _WAITS_FOR.search(f"{previous} {text[: found.start()]}") else address,
            text,
        )
