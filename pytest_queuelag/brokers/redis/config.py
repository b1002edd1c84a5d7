"""The server as a container or a local process. What compose/ shares with it is in node/."""

import shutil
from pathlib import Path

from ...runtime.nodes.base import LOOPBACK, Need, NodeSpec
from ..shape import Shape

NODE, PORT = "redis1", 6379


def needs() -> list[Need]:
    remedy = "`apt-get install redis-server` or `brew install redis`"
    return [Need("Redis 7 or later", shutil.which("redis-server") or "", remedy)]


def spec(port: int, password: str, shape: Shape) -> NodeSpec:
    local = shape.runtime == "process"
    settings = [("requirepass", password), *([("bind", LOOPBACK), ("port", port)] if local else []), *shape.config]
    text = (Path(__file__).parent / "node/redis.conf").read_text(encoding="utf-8")
    text += "".join(f"{name} {value}\n" for name, value in settings)
    if local:
        return NodeSpec(NODE, command=["redis-server", "redis.conf"], files={"redis.conf": text})
    path = "/etc/queuelag/redis.conf"
    return NodeSpec(NODE, shape.image, {PORT: port}, "redis", ["redis-server", path], files={path: text})
