"""`app.carry`: propagates the values of context variables from a push to the job's run."""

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
    """A context variable, with the functions that convert its value to JSON and back."""

    variable: ContextVar[Any]
    dump: Callable[[Any], Any] | None
    load: Callable[[Any], Any] | None


class ContextPropagator:
    """Stores context variables in the payload field `context` at a push, and sets them again around the run."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._by_name: dict[str, _PropagatedVar] = {}

    def add(self, variable: ContextVar[Any], dump: Any, load: Any) -> None:
        """Propagate one more variable. The first call installs the middleware, so other apps pay nothing for it."""
        if not isinstance(variable, ContextVar):
            validators.refuse("What carry is given", "a contextvars.ContextVar", variable)
        check_function = validators.optional(validators.function)
        propagated = _PropagatedVar(variable, check_function("dump", dump), check_function("load", load))
        if self._by_name.get(variable.name, propagated).variable is not variable:
            raise ConfigError(f"Two carried variables are named {quoted(variable.name)}. A job knows them by name.")
        if not self._by_name:
            self._client.client_middleware(self._save_values)
            # Outermost, so that other middleware sees the values.
            self._client.server_middleware(
                self._restore_values, before=next(iter(self._client.server_middleware), None)
            )
        self._by_name[variable.name] = propagated

    def _save_values(self, payload: Payload) -> Iterator[None]:
        """Client middleware: copy the value of each variable that is set into the payload."""
        for name, (variable, dump, _) in self._by_name.items():
            if (value := variable.get(_UNSET)) is not _UNSET:
                description, config = f"the variable {quoted(name)}", self._client.config
                json_value = plain_copy(payload["class"], description, dump(value) if dump else value, config)
                payload.setdefault("context", {})[name] = json_value
        yield

    def _restore_values(self, job: _HasPayload) -> Iterator[None]:
        """Server middleware: set the variables from the payload, and reset them after the run."""
        values = job.payload.get("context")
        with ExitStack() as stack:
            for name, (variable, _, load) in self._by_name.items():
                if type(values) is dict and name in values:
                    stack.callback(variable.reset, variable.set(load(values[name]) if load else values[name]))
            yield
