# A Redis server, set up as the fixtures' is. See docs/reference/runtimes.md.
name: queuelag-redis

x-locust: &locust
  profiles: [locust]
  depends_on:
    redis1: { condition: service_healthy }

services:
  redis1:
    image: ${QUEUELAG_REDIS_IMAGE:-redis:8.0}
    user: redis
    environment:
      PASSWORD: ${QUEUELAG_PASSWORD:?make one with  echo QUEUELAG_PASSWORD=$$(openssl rand -hex 16) >> compose/.env}
    # On its input, where no list of processes shows it.
    command: [bash, -c, 'exec redis-server /etc/queuelag/redis.conf - <<<"requirepass $$PASSWORD"']
    volumes:
      - ../pytest_queuelag/brokers/redis/node/redis.conf:/etc/queuelag/redis.conf:ro
    ports:
      - 127.0.0.1:${QUEUELAG_PORT_1:-6379}:6379
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/6379"]
      interval: 1s
      start_period: 1m
  master:
    <<: *locust
    extends: { file: locust.yml, service: master }
    environment:
      LOCUST_HOST: redis://default:${QUEUELAG_PASSWORD}@redis1:6379/0
  worker:
    <<: *locust
    extends: { file: locust.yml, service: worker }
