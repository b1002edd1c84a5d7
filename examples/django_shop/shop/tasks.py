from celery import shared_task

from .models import Invoice, Line


@shared_task
def write_invoice(order_id):
    lines = Line.objects.filter(order_id=order_id).select_related("product")
    Invoice.objects.create(order_id=order_id, cents=sum(line.product.cents for line in lines))
