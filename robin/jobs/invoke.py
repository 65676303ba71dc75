"""Calls a job's function inside the server middleware, in a worker or inline."""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from types import CoroutineType
from typing import Any

from robin.jobs.middleware import Layer, around, around_async
from robin.jobs.validation import Validator
from robin.model.payload import TYPED_ARGS
from robin.model.run import Run
from robin.system import forked_copy, interrupts
from robin.system.threads import run_on_new_loop


def call(function: Callable[..., Any], run: Run, layers: Sequence[Layer], validator: Validator | None) -> Any:
    """Call a sync job. It gets a copy of the context, so no variable that it sets reaches an inline job's caller."""
    if not layers:  # this saves a `RunningJob` and three calls
        return copy_context().run(forked_copy.call, _call_to_its_end, function, run, validator)
    forks = forked_copy.forks

    def innermost() -> object:
        if forked_copy.forks != forks:
            forked_copy.leave()  # a middleware has forked, and its copy must not run the job too
        return forked_copy.call(_call_to_its_end, function, run, validator)

    return copy_context().run(around, layers, run.public_job, innermost)


async def call_async(
    function: Callable[..., Any], run: Run, layers: Sequence[Layer], validator: Validator | None
) -> Any:
    """Call an async job, and await it."""
    forks = forked_copy.forks

    async def innermost() -> object:
        if forked_copy.forks != forks:
            forked_copy.leave()
        return await forked_copy.wait_for(call_function(function, run, validator))

    return await around_async(layers, run.public_job, innermost)


def _call_to_its_end(function: Callable[..., Any], run: Run, validator: Validator | None) -> object:
    return run_if_coroutine(call_function(function, run, validator))


@interrupts.calls_app
def run_if_coroutine(returned: object) -> object:
    """Behind a plain decorator, an `async def` looks like a sync job. The coroutine that it returns must still run."""
    return run_on_new_loop(returned) if type(returned) is CoroutineType else returned


@interrupts.calls_app
def call_function(function: Callable[..., Any], run: Run, validator: Validator | None) -> Any:
    """Call the job's function itself. The arguments are read only now, because middleware may have changed them."""
    arguments = run.arguments or run.payload
    args, kwargs = arguments["args"], arguments.get("kwargs", {})
    if validator:
        args, kwargs = validator.load(args, kwargs, typed=TYPED_ARGS in run.payload)
    return function(*args, **kwargs)
