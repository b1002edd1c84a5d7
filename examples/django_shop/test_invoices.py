"""Run pytest in this folder. It needs gunicorn, and a PostgreSQL that PGHOST, PGPORT, PGUSER and PGPASSWORD name."""

import os

import pytest
import requests
from django.db import connection
from shop.models import Invoice, Product

from pytest_queuelag import Command, checks, from_response, steady


@pytest.mark.django_db(transaction=True)
def test_each_order_gets_its_invoice_in_time(redis_broker, queuelag):
    order = {"customer": "Ada", "products": [Product.objects.create(cents=900).id for _ in range(40)]}
    queue, env = redis_broker.queue("invoices", kind="celery"), {"PGDATABASE": connection.settings_dict["NAME"]}
    api = queuelag.service("gunicorn shop.wsgi --preload --threads 4 --bind 127.0.0.1:${PORT}", queue, env=env)
    database = queuelag.proxy(os.environ["PGHOST"], int(os.environ["PGPORT"]), name="PostgreSQL")
    with database.delayed("5ms"):  # as far away as in production
        run = queuelag.run(
            queue,
            steady(8, "6s"),
            Command("celery -A shop worker -c 1", env=env | {"PGHOST": database.host, "PGPORT": database.port}),
            publish=lambda _: requests.post(f"{api.url}/orders", json=order, timeout=10),
            ids=from_response(lambda response: response.json()["id"]),
            witness=lambda: Invoice.objects.values_list("order_id", flat=True),
        )
    run.expect(checks.end_to_end_below("3s"), checks.nothing_lost(), checks.no_duplicates())
