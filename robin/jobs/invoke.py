"""Calls a job's function inside the server middleware, in a worker or inline."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import copy_context
from types import CoroutineType
from typing import Any

from robin.jobs.middleware import Layer, around, around_async
from robin.jobs.validation import Validator
from robin.model.run import Run


def call(function: Callable[..., Any], run: Run, layers: Sequence[Layer], validator: Validator | None) -> Any:
    """Call a sync job. It gets a copy of the context, so no variable that it sets reaches the thread's next job."""
    job = run.public_job
    return copy_context().run(around, layers, job, lambda: run_if_coroutine(_call_function(function, run, validator)))


async def call_async(
    function: Callable[..., Any], run: Run, layers: Sequence[Layer], validator: Validator | None
) -> Any:
    """Call an async job, and await it."""
    return await around_async(layers, run.public_job, lambda: _call_function(function, run, validator))


def run_if_coroutine(returned: object) -> object:
    """Behind a plain decorator, an `async def` looks like a sync job. The coroutine that it returns must still run."""
    return asyncio.run(returned) if type(returned) is CoroutineType else returned


def _call_function(function: Callable[..., Any], run: Run, validator: Validator | None) -> Any:
    """The arguments are read only now, because middleware may have changed them."""
    arguments = run.arguments or run.payload
    args, kwargs = arguments["args"], arguments.get("kwargs", {})
    if validator:
        args, kwargs = validator.load(args, kwargs)
    return function(*args, **kwargs)
