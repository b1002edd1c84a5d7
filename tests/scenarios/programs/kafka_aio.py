"""A consumer on aiokafka, as a background task of a service that goes on without it."""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from kafka_work import GROUP, SERVERS, TOPIC, flags, handle


async def read(consumer, *partitions):
    while True:
        polled = await consumer.getmany(*partitions, timeout_ms=200, max_records=flags.batch)
        for records in polled.values():
            for record in records:
                if flags.style == "blocks":
                    handle(record.value)
                else:
                    await asyncio.to_thread(handle, record.value)
        try:
            if polled:
                await consumer.commit({place: records[-1].offset + 1 for place, records in polled.items()})
        except KafkaError as error:
            print(repr(error))


async def consume():
    settings = {"bootstrap_servers": SERVERS, "group_id": GROUP, "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(TOPIC, enable_auto_commit=False, **settings | flags.settings) as consumer:
        if flags.style == "task_for_each_partition":
            await asyncio.wait([asyncio.create_task(read(consumer, TopicPartition(TOPIC, n))) for n in range(4)])
        else:
            await read(consumer)


async def main():
    await asyncio.wait([asyncio.create_task(consume())])
    await asyncio.Event().wait()


asyncio.run(main())
