"""A Spring Boot service with a @KafkaListener. Build it first: mvn --file spring/pom.xml package

With BUG=true in the environment, its listener throws on a few orders, and Spring's default error handler skips those.
"""

from pathlib import Path

from pytest_queuelag import Command, checks, steady

JAR = Path(__file__).parent / "spring/target/invoices.jar"


def order(n):
    return f"{n},{'CH' if n % 100 == 50 else 'DE'},2500"


def test_every_order_is_invoiced(kafka_cluster, queuelag, tmp_path):
    settings = {"SPRING_KAFKA_BOOTSTRAP_SERVERS": "${QUEUELAG_BOOTSTRAP_SERVERS}", "INVOICES_FOLDER": tmp_path}
    run = queuelag.run(
        kafka_cluster.queue("orders", group="invoices", partitions=6),
        load=steady(20, "12s"),
        consumers=Command(["java", "-jar", JAR], env=settings),
        messages=order,
        witness=lambda: [int(invoice.stem) for invoice in tmp_path.glob("*.txt")],
    )
    run.expect(checks.lag_bounded(), checks.end_to_end_below("10s"), checks.nothing_lost())
