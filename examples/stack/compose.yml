name: shop

services:
  rabbitmq:
    image: ${QUEUELAG_RABBITMQ_IMAGE:-rabbitmq:4.2-management}
    environment:
      RABBITMQ_DEFAULT_USER: shop
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-only-for-development}
    ports:
      - 127.0.0.1:5672:5672
    volumes:
      - rabbitmq:/var/lib/rabbitmq
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
      interval: 1s
      start_period: 2m

  worker:
    build:
      context: .
      args:
        PYTHON_IMAGE: ${QUEUELAG_PYTHON_IMAGE:-python:3.13-slim}
    environment:
      BROKER_URL: amqp://shop:${RABBITMQ_PASSWORD:-only-for-development}@rabbitmq
      CACHE_PRICES: ${CACHE_PRICES:-yes}
    depends_on:
      rabbitmq:
        condition: service_healthy
    restart: always

volumes:
  rabbitmq:
