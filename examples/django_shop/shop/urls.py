from django.db import transaction
from django.forms import modelform_factory
from django.http import HttpRequest, JsonResponse
from django.urls import path

import robin
from robin.integrations.django import app
from shop.models import Order


def place_order(request: HttpRequest) -> JsonResponse:
    form = modelform_factory(Order, fields=["item", "cents"])(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    with transaction.atomic():
        order = form.save()
        handle = order.write_receipt.perform_async()  # it reaches Redis only once the order is committed
        if order.cents <= 0:
            transaction.set_rollback(True)
            return JsonResponse({"cents": ["Nothing is free."]}, status=400)
    return JsonResponse({"receipt": f"/receipts/{handle.jid}/"}, status=202)


def receipt(request: HttpRequest, jid: str) -> JsonResponse:
    try:
        return JsonResponse({"text": app.handle(jid).result(timeout=5)})
    except robin.ResultError as error:
        return JsonResponse({"error": str(error)}, status=404)


urlpatterns = [path("orders/", place_order), path("receipts/<slug:jid>/", receipt)]
