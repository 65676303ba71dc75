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
    """What `prepare` returns. Push it with `perform_async`, or many with `perform_bulk`."""

    args: tuple[Any, ...] = field(repr=False)
    kwargs: Mapping[str, Any] = field(repr=False)
    options: Mapping[str, Any]
    definition: Definition = field(repr=False)
    client: Client = field(repr=False)

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def aio(self) -> "AsyncCall[R_co]":
        return AsyncCall(self)

    def perform_async(self) -> Handle[R_co]:
        return self.client.push(self.client.route(self.definition, self.options), self.args, self.kwargs)


class AsyncCall(Generic[R_co]):
    def __init__(self, call: Call[R_co]) -> None:
        self._call = call

    async def perform_async(self) -> Handle[R_co]:
        return await off_loop(self._call.perform_async)
