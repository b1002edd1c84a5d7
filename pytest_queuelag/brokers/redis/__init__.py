"""Redis, through redis-py: streams, lists, and the queues of Celery, Sidekiq and BullMQ."""

from ..broker import Broker, Setting

BROKER = Broker(
    cluster=f"{__name__}.cluster:RedisCluster",
    fixture="redis_broker",
    description="A Redis server for streams, lists and job queues, started on first use and shared by the tests.",
    settings={
        "image": Setting("the image of the Redis server", "redis:8.0"),
        "url": Setting("use this existing Redis and start none"),
    },
    schemes=("redis", "rediss"),
    loggers=("redis",),
    extras={"redis": "pytest-queuelag[redis]"},
)
