from django.db import models

from robin.integrations.django import model_job


class Order(models.Model):
    item: "models.CharField[str, str]" = models.CharField(max_length=100)
    cents: "models.IntegerField[int, int]" = models.IntegerField()
    receipt: "models.TextField[str, str]" = models.TextField(default="")

    @model_job(queue="receipts", keep_result=3600)
    def write_receipt(self) -> str:
        self.receipt = f"Order {self.pk}: {self.item}, {self.cents / 100:.2f}"
        self.save(update_fields=["receipt"])
        return self.receipt
