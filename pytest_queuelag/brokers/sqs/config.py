"""ElasticMQ as a container or a local process. What compose/ shares with it is in node/."""

from pathlib import Path

from ...runtime.nodes.base import LOOPBACK, Need, NodeSpec
from .. import java
from ..shape import Shape
from .service import Service

NODE, PORT = "sqs1", 9324
JARS = java.Jars("ElasticMQ", Path(__file__).with_name("pom.xml"))
# As for Kafka, the optimising compiler would take the cores from the first tests.
_JVM = ("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


def needs() -> list[Need]:
    return [java.need(), JARS.need()]


def spec(port: int, shape: Shape) -> NodeSpec:
    local = shape.runtime == "process"
    listener = [("rest-sqs.bind-hostname", f'"{LOOPBACK}"'), ("rest-sqs.bind-port", port)] if local else []
    text = (Path(__file__).parent / "node/elasticmq.conf").read_text(encoding="utf-8")
    text += "".join(f"{name} = {value}\n" for name, value in [*listener, *shape.config])
    if not local:
        return NodeSpec(NODE, shape.image, {PORT: port}, files={"/opt/elasticmq.conf": text})
    server = ("-Dconfig.file=elasticmq.conf", "-cp", f"{JARS.resolved()}/*", "org.elasticmq.server.Main")
    return NodeSpec(NODE, command=[java.program(), *_JVM, *server], files={"elasticmq.conf": text})


def inner_service(service: Service, shape: Shape) -> Service:
    """The service as a container beside the node reaches it."""
    return Service(f"http://{NODE}:{PORT}") if shape.runtime == "docker" else service
