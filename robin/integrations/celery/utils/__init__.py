"""The replacement for `celery.utils`. It has only `uuid` and the `log` module."""

from robin.integrations.celery.task import uuid
from robin.integrations.celery.unsupported import unsupported_getattr

__all__ = ["uuid"]

__getattr__ = unsupported_getattr(__name__)
