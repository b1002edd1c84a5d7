services:
  cache:
    image: ${QUEUELAG_REDIS_IMAGE:-redis:8.0}
    container_name: queuelag-test-redis
    env_file: app.env
    command: [sh, -c, 'exec redis-server --requirepass "$$REDIS_PASSWORD"']
    ports: [{ target: 6379, published: 6379 }]
    volumes: ["data:/data"]

volumes:
  data: { name: queuelag-test-shop-data }
