"""Checks that arguments fit a job's parameters."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_MAX_SHAPES = 256


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        signature = inspect.signature(function, follow_wrapped=False)
        self._bind = signature.bind
        if all(each.kind in _VARIADIC for each in signature.parameters.values()) and hasattr(function, "__wrapped__"):
            # A decorator passes arguments through, and may add some of its own, so none can be called missing.
            signature = inspect.signature(function)
            self._bind = signature.bind_partial
        # Defaults and annotations are left out of messages: a default may be a secret.
        bare = [each.replace(default=each.empty, annotation=each.empty) for each in signature.parameters.values()]
        self.shown = str(inspect.Signature(bare))[1:-1]
        self._fitting: set[object] = set()

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        return self._bind(*args, **kwargs)

    def mismatch(self, count: int, names: Collection[str]) -> str | None:
        """Why `count` positional arguments and these keywords don't fit, or None if they do."""
        shape = (count, *names) if names else count
        if shape in self._fitting:  # binding costs as much as the rest of a bulk push's work on a job
            return None
        try:
            self._bind(*[None] * count, **dict.fromkeys(names))
        except TypeError as error:
            return str(error)
        if len(self._fitting) < _MAX_SHAPES:
            self._fitting.add(shape)
        return None
