"""`celery.utils`."""

from robin.integrations.celery.refusals import refusing_the_rest
from robin.integrations.celery.task import uuid

__all__ = ["uuid"]

__getattr__ = refusing_the_rest(__name__)
