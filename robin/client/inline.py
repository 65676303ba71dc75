"""`perform_inline`: a push and a run in one, with no Redis between them."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from robin.client.client import Client
from robin.errors import DefinitionError
from robin.jobs import invoke
from robin.jobs.definition import Definition
from robin.jobs.middleware import NOT_RUN
from robin.jobs.serialization import as_stored
from robin.model import context
from robin.model.context import RunEnvironment, RunningJob
from robin.model.text import quoted
from robin.system.threads import on_loop


class Inline:
    """If a middleware holds the job back, the result is None."""

    def __init__(self, client: Client, definition: Definition, overrides: Mapping[str, Any]) -> None:
        self._client = client
        self._definition = definition
        self._route = client.route(definition, overrides)
        self._layers = client.server_middleware.layers
        self._validate = self._route.validator is not None

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if self._definition.is_async:
            self._refuse_a_running_loop()
            return asyncio.run(self.run_async(args, kwargs))
        with self._job(args, kwargs) as job:
            return self._result(
                invoke.call(self._definition, self._layers, job, validate=self._validate) if job else NOT_RUN
            )

    async def run_async(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if not self._definition.is_async:
            return await asyncio.to_thread(self.run, args, kwargs)
        with self._job(args, kwargs) as job:
            if job is None:
                return None
            return self._result(await invoke.call_async(self._definition, self._layers, job, validate=self._validate))

    @contextmanager
    def _job(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[RunningJob | None]:
        """The job as a worker would get it."""
        stored = []
        pushed = self._route.payload(os.urandom(12).hex(), args, kwargs, self._client.config)
        self._client.intercept(self._route, pushed, lambda _: stored.append(as_stored(pushed, self._client.config)))
        job = RunningJob(stored[0], stored[0]["queue"], RunEnvironment()) if stored else None
        token = context.running.set(job)
        try:
            yield job
        finally:
            context.running.reset(token)

    def _result(self, returned: Any) -> Any:
        if returned is NOT_RUN:
            return None
        if validator := self._route.validator:
            return validator.load_result(validator.dump_result(returned, self._client.config.strict_args))
        return returned

    def _refuse_a_running_loop(self) -> None:
        if on_loop():
            raise DefinitionError(
                f"Job {quoted(self._definition.name)} is async. In a coroutine, await .aio.perform_inline()."
            )
