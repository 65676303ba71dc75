import uuid

from django.db import models

from robin.integrations.django import model_job


class MetadataEntry(models.Model):
    text = models.TextField(default="")

    class Meta:
        abstract = True

    @model_job(queue="mail", keep_result=60)
    def describe(self, ending="", *, loud=False):
        text = f"{type(self).__name__} {self.text}{ending}"
        return text.upper() if loud else text

    @model_job(keep_result=60)
    async def count(self):
        return await type(self).objects.acount()

    @model_job(unique_for=60, unique_args=["kind"])
    def sync(self, kind, attempt):
        pass


class Order(MetadataEntry):
    rank = models.IntegerField(default=0)
    placed = models.DateTimeField(null=False, auto_now_add=True)
    maybe = models.IntegerField(null=True)


class Ticket(MetadataEntry):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)


class Line(MetadataEntry):
    pk = models.CompositePrimaryKey("order_id", "number")
    order_id = models.IntegerField()
    number = models.IntegerField()


class Plain(models.Model):
    pass
