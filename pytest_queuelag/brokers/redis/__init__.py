"""Redis, through redis-py: streams, lists, and the queues of job frameworks."""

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
    compose=f"{__name__}.compose:RedisService",
    exporter_metrics=f"{__name__}.exporters:metrics",
    exporters={
        r"redis_memory_\w+": "oliver006/redis_exporter",
        r"redis_key_size": "oliver006/redis_exporter, with the queue's key in --check-keys or --check-single-keys",
        r"redis_stream_\w+": "oliver006/redis_exporter, with the stream in --check-streams or --check-single-streams",
    },
)
