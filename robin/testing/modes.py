"""Which mode an app is in, for the thread or task that asks."""

from collections.abc import Callable, Mapping
from contextvars import Context, ContextVar
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary

from robin.app import Robin
from robin.errors import ConfigError
from robin.store.store import Store


class World(Protocol):
    _overrides: dict[object, Any]

    def _store_for(self, real: Store) -> Store: ...


W = TypeVar("W", bound=World | None)

_scoped: ContextVar[tuple["Mode[Any]", ...]] = ContextVar("robin.testing", default=())
_defaults: WeakKeyDictionary[Robin, list["Mode[Any]"]] = WeakKeyDictionary()


class Mode(Generic[W]):
    """For `with`, or for `start` and `stop`."""

    def __init__(self, app: Robin, make: Callable[[], W], default: bool) -> None:
        if not isinstance(app, Robin):
            raise ConfigError(f"A testing mode needs the robin.Robin app, not a {type(app).__name__}.")
        self._app = app
        self._make = make
        self._default = default
        self._active = False

    def start(self) -> W:
        app = self._app
        self._world, self._active = self._make(), True
        if app not in _defaults:
            _defaults[app] = []
            app._client.stores.test_override = lambda real: (
                world._store_for(real) if (world := _world_of(app)) else real
            )
            app.resource._overrides = lambda: _overrides_of(app)
        if self._default:
            _defaults[app].append(self)
        else:
            _scoped.set((*_scoped.get(), self))
        return self._world

    def stop(self) -> None:
        self._active = False  # a task that has outlived the block still has it in its context
        _defaults[self._app] = [mode for mode in _defaults.get(self._app, ()) if mode._active]
        _scoped.set(tuple(mode for mode in _scoped.get() if mode._active))

    def __enter__(self) -> W:
        return self.start()

    def __exit__(self, *details: object) -> None:
        self.stop()


def context_for(app: Robin, world: World) -> Context:
    """An empty context, as a worker's is, but for the modes."""
    context = Context()
    context.run(_scoped.set, _scoped.get())
    context.run(Mode(app, lambda: world, False).start)
    return context


def _world_of(app: Robin) -> World | None:
    modes = (*_defaults[app], *_scoped.get())
    return next((mode._world for mode in reversed(modes) if mode._app is app and mode._active), None)


def _overrides_of(app: Robin) -> Mapping[object, Any]:
    return world._overrides if (world := _world_of(app)) else {}
