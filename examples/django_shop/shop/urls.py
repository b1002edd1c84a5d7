import json

from django.http import JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from .models import Line, Order
from .tasks import write_invoice


@require_POST
def place_order(request):
    body = json.loads(request.body)
    order = Order.objects.create(customer=body["customer"])
    Line.objects.bulk_create(Line(order=order, product_id=product) for product in body["products"])
    write_invoice.delay(order.id)
    return JsonResponse({"id": order.id}, status=202)


urlpatterns = [path("orders", place_order)]
