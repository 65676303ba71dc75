"""The current app, which Celery's interface takes for granted, and objects that stand for others."""

from collections.abc import Callable
from typing import Any

current_apps: list[Any] = []
"""The apps that were made current, from the first."""

shared_tasks: list[Callable[[Any], object]] = []
"""Each defines a shared task on an app."""


def current() -> Any:
    if not current_apps:
        from robin.integrations.celery.app import Celery

        Celery("default")
    return current_apps[-1]


class Proxy:
    """Stands for whatever `find` returns at the time."""

    def __init__(self, find: Callable[[], Any], **attributes: object) -> None:
        vars(self).update(attributes, _find=find)

    def _get_current_object(self) -> Any:
        return self._find()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_pytestfixturefunction", "_is_coroutine"):  # a tool is looking it over
            raise AttributeError(name)
        return getattr(self._find(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._find())

    def __dir__(self) -> list[str]:
        return dir(self._find())

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._find(), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._find(), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._find()(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return bool(self._find() == (other._find() if type(other) is Proxy else other))

    def __hash__(self) -> int:
        return hash(self._find())

    def __bool__(self) -> bool:
        return bool(self._find())

    def __repr__(self) -> str:
        return repr(self._find())
