"""Logs each order and when it began, and passes it on to `shipped`, except every 50th if asked to lose those."""

import asyncio
import json
import os
import time

import aio_pika


async def main():
    print("connecting to", os.environ["QUEUELAG_URL"])
    connection = await aio_pika.connect(os.environ["QUEUELAG_URL"])
    channel = await connection.channel(publisher_confirms=False)
    await channel.set_qos(prefetch_count=20)
    queue = await channel.get_queue(os.environ["QUEUELAG_QUEUE"])
    with open(os.environ["OWN_LOG"], "a", buffering=1) as log:
        async for message in queue.iterator():
            number = json.loads(message.body)["order"]
            print(number, time.monotonic(), file=log)
            await asyncio.sleep(0.01)
            if not (os.environ.get("LOSE") and number % 50 == 0):
                await channel.default_exchange.publish(aio_pika.Message(message.body), "shipped")
            await message.ack()


asyncio.run(main())
