"""What is known about one job, apart from the typed object through which it is pushed."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from robin.errors import ArgumentError
from robin.jobs.signature import Signature
from robin.jobs.validation import Validator
from robin.model.payload import Payload
from robin.model.text import quoted


@dataclass(eq=False)
class Definition:
    name: str
    function: Callable[..., Any]
    options: dict[str, Any]
    aliases: tuple[str, ...] = ()
    named_by_default: bool = False
    remote: bool = False
    iterable: type | None = None
    cron: tuple[object, object] | None = None  # the expression and the time zone, not yet checked
    noted: bool = field(default=False, init=False)  # its push leaves a copy under its jid
    retry_in: Callable[[int, BaseException, Payload], object] | None = field(default=None, init=False)
    retries_exhausted: Callable[[Payload, BaseException], object] | None = field(default=None, init=False)

    @property
    def declared(self) -> Callable[..., Any]:
        """What the user wrote, whose parameters are the job's."""
        return self.iterable or self.function

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.declared)

    @cached_property
    def validator(self) -> Validator:
        return Validator(self.name, self.declared)

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    def check(self, count: int, names: Collection[str]) -> None:
        if problem := self.signature.mismatch(count, names):
            raise ArgumentError(f"Job {quoted(self.name)} takes ({self.signature.shown}): {problem}.")
