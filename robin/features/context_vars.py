"""`app.carry`: context variables that travel from a push to its job."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from robin.client.client import Client
from robin.errors import ConfigError
from robin.jobs.serialization import plain_copy
from robin.model import validators
from robin.model.payload import Payload
from robin.model.text import quoted

_UNSET: Any = object()


class _HasPayload(Protocol):
    """What this needs of the `RunningJob` that server middleware is given."""

    payload: Payload


class _PropagatedVar(NamedTuple):
    variable: ContextVar[Any]
    dump: Callable[[Any], Any] | None
    load: Callable[[Any], Any] | None


class ContextPropagator:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._by_name: dict[str, _PropagatedVar] = {}

    def add(self, variable: ContextVar[Any], dump: Any, load: Any) -> None:
        if not isinstance(variable, ContextVar):
            validators.refuse("What carry is given", "a contextvars.ContextVar", variable)
        function = validators.optional(validators.function)
        cargo = _PropagatedVar(variable, function("dump", dump), function("load", load))
        if self._by_name.get(variable.name, cargo).variable is not variable:
            raise ConfigError(f"Two carried variables are named {quoted(variable.name)}. A job knows them by name.")
        if not self._by_name:
            self._client.client_middleware(self._pack)
            # Outermost, so that other middleware sees the values.
            self._client.server_middleware(self._unpack, before=next(iter(self._client.server_middleware), None))
        self._by_name[variable.name] = cargo

    def _pack(self, payload: Payload) -> Iterator[None]:
        for name, (variable, dump, _) in self._by_name.items():
            if (value := variable.get(_UNSET)) is not _UNSET:
                what, config = f"the variable {quoted(name)}", self._client.config
                plain = plain_copy(payload["class"], what, dump(value) if dump else value, config)
                payload.setdefault("context", {})[name] = plain
        yield

    def _unpack(self, job: _HasPayload) -> Iterator[None]:
        carried = job.payload.get("context")
        with ExitStack() as stack:
            for name, (variable, _, load) in self._by_name.items():
                if type(carried) is dict and name in carried:
                    stack.callback(variable.reset, variable.set(load(carried[name]) if load else carried[name]))
            yield
