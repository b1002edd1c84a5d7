# A locust master and its workers. Alone, it loads the broker at QUEUELAG_URL. See docs/reference/runtimes.md.
name: queuelag-locust

x-locust: &locust
  image: ${QUEUELAG_LOCUST_IMAGE:-queuelag-locust}
  build:
    context: ..
    dockerfile: compose/Dockerfile
    args:
      PYTHON_IMAGE: ${QUEUELAG_PYTHON_IMAGE:-python:3.13-slim}
  pull_policy: ${QUEUELAG_LOCUST_PULL:-never} # the default name is in no registry of ours
  init: true

services:
  master:
    <<: *locust
    # Inside its container the master listens on every address. Only the web UI is published.
    command: --master --master-bind-host * --web-host * --metrics 0.0.0.0:9646 ${QUEUELAG_ARGS:-}
    environment:
      LOCUST_LOCUSTFILE: /locustfiles/${QUEUELAG_LOCUSTFILE:-steady.py}
      LOCUST_HOST: ${QUEUELAG_URL:-}
      LOCUST_EXPECT_WORKERS: ${QUEUELAG_WORKERS:-2}
    ports:
      - 127.0.0.1:${QUEUELAG_WEB_PORT:-8089}:8089
    volumes:
      - ${QUEUELAG_LOCUSTFILES:-../locustfiles}:/locustfiles:ro
      - /home/locust/.queuelag
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5557"]
      interval: 2s
      start_period: 1m
  worker:
    <<: *locust
    command: --worker --master-host master
    environment:
      LOCUST_LOCUSTFILE: /locustfiles/${QUEUELAG_LOCUSTFILE:-steady.py}
    volumes:
      - ${QUEUELAG_LOCUSTFILES:-../locustfiles}:/locustfiles:ro
    deploy:
      replicas: ${QUEUELAG_WORKERS:-2}
