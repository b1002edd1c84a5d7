# Three Kafka brokers, set up as the fixtures' are. See docs/reference/runtimes.md.
name: queuelag-kafka

x-node: &node
  image: ${QUEUELAG_KAFKA_IMAGE:-apache/kafka:4.1.1}
  entrypoint: [sh, /etc/queuelag/start.sh, queuelag-compose-kafkA]
  volumes:
    - ../pytest_queuelag/brokers/kafka/nodes/files:/etc/queuelag:ro
  healthcheck:
    # A broker opens this port last, once the controllers have admitted it.
    test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]
    interval: 2s
    start_period: 3m

x-locust: &locust
  profiles: [locust]
  depends_on:
    kafka1: { condition: service_healthy }
    kafka2: { condition: service_healthy }
    kafka3: { condition: service_healthy }

services:
  kafka1:
    <<: *node
    command: 1 ${QUEUELAG_PORT_1:-9092} kafka1 kafka2 kafka3
    ports:
      - 127.0.0.1:${QUEUELAG_PORT_1:-9092}:9092
  kafka2:
    <<: *node
    command: 2 ${QUEUELAG_PORT_2:-9093} kafka1 kafka2 kafka3
    ports:
      - 127.0.0.1:${QUEUELAG_PORT_2:-9093}:9092
  kafka3:
    <<: *node
    command: 3 ${QUEUELAG_PORT_3:-9094} kafka1 kafka2 kafka3
    ports:
      - 127.0.0.1:${QUEUELAG_PORT_3:-9094}:9092
  master:
    <<: *locust
    extends: { file: locust.yml, service: master }
    environment:
      LOCUST_HOST: kafka://kafka1:9093,kafka2:9093,kafka3:9093
  worker:
    <<: *locust
    extends: { file: locust.yml, service: worker }
