# ElasticMQ, which stands in for SQS, set up as the fixtures' is. See docs/reference/runtimes.md.
name: queuelag-sqs

x-locust: &locust
  profiles: [locust]
  depends_on:
    sqs1: { condition: service_healthy }

services:
  sqs1:
    image: ${QUEUELAG_SQS_IMAGE:-softwaremill/elasticmq-native:1.7.1}
    volumes:
      - ../pytest_queuelag/brokers/sqs/node/elasticmq.conf:/opt/elasticmq.conf:ro
    ports:
      - 127.0.0.1:${QUEUELAG_PORT_1:-9324}:9324
    healthcheck:
      # Whether it listens on 9324, which is 246C. The official image has no bash.
      test: [CMD, grep, -Eq, ":246C [0:]+ 0A", /proc/net/tcp, /proc/net/tcp6]
      interval: 1s
      start_period: 3m
  master:
    <<: *locust
    extends: { file: locust.yml, service: master }
    environment:
      LOCUST_HOST: http://sqs1:9324/000000000000
  worker:
    <<: *locust
    extends: { file: locust.yml, service: worker }
