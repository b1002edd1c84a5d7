# A file with all the fixed names that a stack of the user's own would have too.
name: queuelag-test-shop
include: [broker.yml]

x-app: &app
  image: queuelag-test-shop/app
  env_file: app.env
  volumes: [".:/app", "./state:/state"]
  working_dir: /app

services:
  migrate:
    <<: *app
    build:
      dockerfile_inline: FROM ${QUEUELAG_PYTHON_IMAGE:-python:3.13-slim}
    command: [sh, -c, "${MIGRATION:-echo migrated > /state/schema}"]
  api:
    <<: *app
    command: python -m http.server 8000 --directory /state
    ports: ["8000:8000"]
    stop_signal: SIGKILL
    depends_on:
      migrate: { condition: service_completed_successfully }
  worker:
    <<: *app
    command: python worker.py
    restart: always
    init: true
    deploy: { replicas: 2 }
    depends_on:
      migrate: { condition: service_completed_successfully }
      cache: { condition: service_started }
  debug:
    image: not-needed
    profiles: [debug]
    network_mode: host
