"""Stores orders from RabbitMQ. An order whose payment is still pending is tried again a second later."""

import asyncio
import os
import sqlite3

from faststream import AckPolicy, FastStream
from faststream.rabbit import Channel, ExchangeType, QueueType, RabbitBroker, RabbitExchange, RabbitMessage, RabbitQueue
from pydantic import BaseModel, ValidationError

broker = RabbitBroker(os.environ["AMQP_URL"], default_channel=Channel(prefetch_count=20))
app = FastStream(broker)
database = sqlite3.connect(os.environ["ORDERS_DB"], isolation_level=None)

SHOP = RabbitExchange("shop", type=ExchangeType.TOPIC, durable=True)
ORDERS = RabbitQueue(
    "orders",
    QueueType.QUORUM,
    durable=True,
    routing_key="order.placed",
    arguments={"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders.retry"},
)
RETRY = RabbitQueue(
    "orders.retry",
    durable=True,
    arguments={"x-message-ttl": 1000, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders"},
)


class Order(BaseModel):
    order_id: str
    paid: bool


@app.after_startup
async def declare_retry_queue():
    await broker.declare_queue(RETRY)


async def undecoded(message):
    """Leaves the decoding to the handler. If FastStream failed at it, nothing would acknowledge the message."""
    return message.body


@broker.subscriber(ORDERS, SHOP, ack_policy=AckPolicy.MANUAL, decoder=undecoded)
async def store(message: RabbitMessage):
    try:
        order = Order.model_validate_json(message.body)
    except ValidationError:
        print(f"dropped a message that is no order: {message.body!r}")
        await message.ack()  # a rejected one would come back every second
        return
    await asyncio.sleep(0.01)  # the call to the payment provider
    if not order.paid and "x-death" not in message.headers:
        await message.reject()
        return
    database.execute("insert or ignore into orders values (?)", (order.order_id,))
    await message.ack()


if __name__ == "__main__":
    asyncio.run(app.run())
