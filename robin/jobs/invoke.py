"""Calls a job's function inside the server middleware, in a worker or inline."""

import asyncio
from collections.abc import Sequence
from contextvars import copy_context
from types import CoroutineType
from typing import Any

from robin.jobs.definition import Definition
from robin.jobs.middleware import Layer, around, around_async
from robin.model.context import RunningJob


def call(definition: Definition, layers: Sequence[Layer], job: RunningJob, *, validate: bool) -> Any:
    """In a context of its own, as an async job is, so that no variable that it sets reaches the thread's next job."""
    return copy_context().run(around, layers, job, lambda: finished(_invoke(definition, job, validate)))


async def call_async(definition: Definition, layers: Sequence[Layer], job: RunningJob, *, validate: bool) -> Any:
    return await around_async(layers, job, lambda: _invoke(definition, job, validate))


def finished(returned: Any) -> Any:
    """Behind a plain decorator, an `async def` looks like a sync job. Its coroutine must run all the same."""
    return asyncio.run(returned) if type(returned) is CoroutineType else returned


def _invoke(definition: Definition, job: RunningJob, validate: bool) -> Any:
    args, kwargs = job.args, (job._decrypted or job.payload).get("kwargs", {})
    if validate:
        args, kwargs = definition.validator.load(args, kwargs)
    if job._batch_status is not None:
        args = [job._batch_status, *args[1:]]
    return definition.function(*args, **kwargs)
