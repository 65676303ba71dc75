"""A job with its arguments, checked and not yet pushed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic

from robin.client.client import Client
from robin.client.handle import Handle, R_co
from robin.jobs.definition import Definition
from robin.system.threads import off_loop


@dataclass(frozen=True, slots=True)
class Call(Generic[R_co]):
    """What `job.prepare()` returns. Push it with `perform_async`, or push many with `job.perform_bulk`.

    Attributes:
        args: The job's positional arguments.
        kwargs: Its keyword arguments.
        options: The options that `set` gave it.
        definition: The job's definition, for Robin's own use.
        client: The client of the job's app, for Robin's own use.

    Example:
        >>> call = send_receipt.set(queue="mail").prepare(7)
        >>> call.perform_async().pushed
        True
    """

    args: tuple[Any, ...] = field(repr=False)
    kwargs: Mapping[str, Any] = field(repr=False)
    options: Mapping[str, Any]
    definition: Definition = field(repr=False)
    client: Client = field(repr=False)

    @property
    def name(self) -> str:
        """The job's name."""
        return self.definition.name

    @property
    def aio(self) -> "AsyncCall[R_co]":
        """The same push, to await: `await call.aio.perform_async()`."""
        return AsyncCall(self)

    def perform_async(self) -> Handle[R_co]:
        """Push the job. Each call pushes a new one.

        Returns:
            A handle with the job's `jid`.
        """
        return self.client.push(self.client.template(self.definition, self.options), self.args, self.kwargs)


class AsyncCall(Generic[R_co]):
    """A prepared call's `.aio`."""

    def __init__(self, call: Call[R_co]) -> None:
        self._call = call

    async def perform_async(self) -> Handle[R_co]:
        """Push the job, without blocking the event loop.

        Returns:
            A handle with the job's `jid`.
        """
        return await off_loop(self._call.perform_async)
