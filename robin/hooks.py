"""An app's handlers, and the calls to them. A handler that raises is reported, and stops nothing else."""

import inspect
import logging
from collections.abc import Callable
from typing import Any, TypeVar

from robin.errors import ConfigError, DefinitionError, RobinError
from robin.logs import log, logger
from robin.model.text import class_name, message_of, unknown

F = TypeVar("F", bound=Callable[..., Any])

LIFECYCLE = ("fork", "startup", "quiet", "shutdown", "heartbeat", "leader")
_PARAMETERS = {
    **dict.fromkeys(LIFECYCLE, ()),
    "loaded": (),  # for integrations: the app is imported, and a master is about to fork
    "error": ("error", "context"),
    "death": ("payload", "error"),
    "recovery": ("payload", "poison"),
    "event": ("name", "data"),
}


def check_handler(kind: str, handler: object, parameters: tuple[str, ...]) -> None:
    """Refuse, when it is registered, a handler that could only fail when it is needed."""
    wanted = f"A {kind} handler must be a plain function that takes ({', '.join(parameters)})"
    if not callable(handler) or inspect.iscoroutinefunction(handler):
        raise DefinitionError(f"{wanted}, not {handler!r}.")
    try:
        inspect.signature(handler, follow_wrapped=False).bind(*parameters)
    except ValueError:
        return  # a built-in with no signature to check
    except TypeError as error:
        raise DefinitionError(f"{wanted}, but {handler!r} does not: {error}.") from None


def check_lifecycle(event: str) -> None:
    if event not in LIFECYCLE:
        raise ConfigError(unknown("lifecycle event", event, LIFECYCLE))


class Hooks:
    def __init__(self) -> None:
        self._handlers: dict[str, list[Callable[..., object]]] = {kind: [] for kind in _PARAMETERS}

    def add(self, kind: str, handler: F) -> F:
        check_handler(kind, handler, _PARAMETERS[kind])
        self._handlers[kind].append(handler)
        return handler

    def has(self, kind: str) -> bool:
        return bool(self._handlers[kind])

    def boot(self, kind: str) -> None:
        """Call the handlers whose failure must stop the boot."""
        for handler in self._handlers[kind]:
            handler()

    def fire(self, kind: str, *arguments: object) -> None:
        for handler in self._handlers[kind]:
            self.guard(f"{kind} handler", handler, *arguments)

    def guard(self, what: str, function: Callable[..., Any], *arguments: object) -> Any:
        """Call the app's code. If it raises, report that and return None."""
        try:
            return function(*arguments)
        except BaseException as error:
            self.report(error, what)
            return None

    def emit(self, name: str, **data: object) -> None:
        self.fire("event", name, data)

    def report(self, error: BaseException, source: str, **details: object) -> None:
        """Log an error as one entry, and pass it to the error handlers."""
        _log_error(error, source)
        for handler in self._handlers["error"]:
            try:
                handler(error, {"source": source, **details})
            except BaseException as broken:
                _log_error(broken, "error handler")


def _log_error(error: BaseException, source: str) -> None:
    if not logger.isEnabledFor(logging.ERROR):
        return
    explains_itself = isinstance(error, RobinError) and source in ("redis", "queue", "recovery", "result", "push")
    log(
        logging.ERROR,
        f"Error in {source}: {class_name(type(error))}: {message_of(error, 1000)}",
        error=None if explains_itself else error,
    )
