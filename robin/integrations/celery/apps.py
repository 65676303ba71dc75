"""Process-wide state that Celery's API relies on: the current app and the shared tasks. Also the `Proxy` class."""

from collections.abc import Callable
from typing import Any

current_apps: list[Any] = []
"""Every app that was made current, oldest first. The last one is the current app."""


shared_tasks: list[Callable[[Any], object]] = []
"""For each `shared_task`, a function that declares the task on a given app."""


def current() -> Any:
    """Return the current app, and create a default one if there is none."""
    if not current_apps:
        from robin.integrations.celery.app import Celery

        Celery("default")
    return current_apps[-1]


class Proxy:
    """Forwards every operation to the object that `find` returns at that moment.

    `attributes` are kept on the proxy itself, so reading one does not call `find`.
    """

    def __init__(self, find: Callable[[], Any], **attributes: object) -> None:
        vars(self).update(attributes, _find=find)

    def _get_current_object(self) -> Any:
        return self._find()

    def __getattr__(self, name: str) -> Any:
        # Tools such as pytest and mock probe for these names. That must not create the task before the app is set up.
        if name.startswith("__") or name in ("_pytestfixturefunction", "_is_coroutine"):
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
