"""A consumer on aio-pika's robust connection, with the bugs that amqp_options.py describes."""

import asyncio
import json
import time

import aio_pika
from amqp_options import QUEUE, URL, options


async def handle(message):
    number = json.loads(message.body)["n"]
    trouble = options.trouble_with(number, message.redelivered)
    if trouble == "block":
        time.sleep(options.slow)
    await asyncio.sleep(3600 if trouble == "hang" else options.seconds(number, trouble))
    if trouble in ("fail", "reject"):
        await message.reject(requeue=trouble == "fail")
    elif trouble != "forget":
        options.finish(number)
        await message.ack()


async def main():
    url = f"{URL}{'&' if '?' in URL else '?'}heartbeat={options.heartbeat}&reconnect_interval=0.5"
    channel = await (await aio_pika.connect_robust(url)).channel()
    await channel.set_qos(prefetch_count=options.prefetch)
    queue = await channel.get_queue(QUEUE)
    if options.iterate:
        async for message in queue.iterator():
            await handle(message)
    await queue.consume(handle)
    await asyncio.Future()


asyncio.run(main())
