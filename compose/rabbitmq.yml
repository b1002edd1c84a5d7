# Three RabbitMQ nodes, set up as the fixtures' are. See docs/reference/runtimes.md.
name: queuelag-rabbitmq

x-node: &node
  image: ${QUEUELAG_RABBITMQ_IMAGE:-rabbitmq:4.2-management}
  env_file: ../pytest_queuelag/brokers/rabbitmq/nodes/files/environment
  environment:
    RABBITMQ_DEFAULT_USER: queuelag
    RABBITMQ_DEFAULT_PASS: &password ${QUEUELAG_PASSWORD:?make one with  echo QUEUELAG_PASSWORD=$$(openssl rand -hex 16) >> compose/.env}
    RABBITMQ_ERLANG_COOKIE: *password
  volumes:
    - ../pytest_queuelag/brokers/rabbitmq/nodes/files/queuelag.conf:/etc/rabbitmq/conf.d/90-queuelag.conf:ro
    - ../pytest_queuelag/brokers/rabbitmq/nodes/files/advanced.config:/etc/rabbitmq/advanced.config:ro
    - ../pytest_queuelag/brokers/rabbitmq/nodes/files/enabled_plugins:/etc/rabbitmq/enabled_plugins:ro
    - ./rabbitmq-peers.conf:/etc/rabbitmq/conf.d/91-peers.conf:ro
  healthcheck:
    # A node opens this port last, once it has joined. rabbitmq-diagnostics would take a second of CPU each time.
    test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
    interval: 2s
    start_period: 3m

x-locust: &locust
  profiles: [locust]
  depends_on:
    rabbit1: { condition: service_healthy }
    rabbit2: { condition: service_healthy }
    rabbit3: { condition: service_healthy }

services:
  rabbit1:
    <<: *node
    hostname: rabbit1
    ports:
      - 127.0.0.1:${QUEUELAG_PORT_1:-5672}:5672
      - 127.0.0.1:${QUEUELAG_MANAGEMENT_PORT_1:-15672}:15672
  rabbit2:
    <<: *node
    hostname: rabbit2
    ports:
      - 127.0.0.1:${QUEUELAG_PORT_2:-5673}:5672
      - 127.0.0.1:${QUEUELAG_MANAGEMENT_PORT_2:-15673}:15672
  rabbit3:
    <<: *node
    hostname: rabbit3
    ports:
      - 127.0.0.1:${QUEUELAG_PORT_3:-5674}:5672
      - 127.0.0.1:${QUEUELAG_MANAGEMENT_PORT_3:-15674}:15672
  master:
    <<: *locust
    extends: { file: locust.yml, service: master }
    environment:
      LOCUST_HOST: amqp://queuelag:${QUEUELAG_PASSWORD}@rabbit1:5672/%2F
  worker:
    <<: *locust
    extends: { file: locust.yml, service: worker }
