from celery import shared_task
from django.db import OperationalError

from .models import Invoice, Line


@shared_task(autoretry_for=[OperationalError], retry_backoff=True, max_retries=20)
def write_invoice(order_id):
    lines = Line.objects.filter(order_id=order_id).select_related("product")
    cents = sum(line.product.cents for line in lines)
    Invoice.objects.get_or_create(order_id=order_id, defaults={"cents": cents})  # a task may run twice
