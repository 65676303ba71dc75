"""Celery's API, implemented on Robin. To use it, import from `robin.integrations.celery` instead of `celery`."""

from robin.integrations.celery import exceptions, result, schedules, signals, states
from robin.integrations.celery.app import Celery, current_app, current_task, shared_task
from robin.integrations.celery.canvas import Signature, chain, chord, group, signature
from robin.integrations.celery.task import Task, uuid
from robin.integrations.celery.unsupported import unsupported_getattr

subtask = signature

__all__ = [
    "Celery",
    "Signature",
    "Task",
    "chain",
    "chord",
    "current_app",
    "current_task",
    "exceptions",
    "group",
    "result",
    "schedules",
    "shared_task",
    "signals",
    "signature",
    "states",
    "subtask",
    "uuid",
]

__getattr__ = unsupported_getattr(__name__)
