from django.db.models import Sum

from robin.integrations.django import app
from shop.models import Order


@app.job(cron="0 18 * * *", keep_result=86_400)
def takings() -> int:
    return Order.objects.aggregate(cents=Sum("cents"))["cents"] or 0
