# Kafka with only an inner listener, set up by variables as in Apache's and Confluent's images.
services:
  events:
    image: ${QUEUELAG_KAFKA_IMAGE:-apache/kafka:4.1.1}
    entrypoint: [sh, /start.sh]
    volumes: ["./start.sh:/start.sh"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://events:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
  worker:
    image: ${QUEUELAG_PYTHON_IMAGE:-python:3.13-slim}
    command: python /worker.py events:9092
    volumes: ["./worker.py:/worker.py:ro"]
    init: true
    restart: on-failure
    depends_on: [events]
