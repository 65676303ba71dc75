"""Tracks which testing mode (fake, inline or real) applies to an app in the current thread or task.

Modes nest, and the one that started last applies. A mode with `default=True` applies only where no other does.
"""

from collections.abc import Callable, Mapping
from contextvars import Context, ContextVar
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary

from robin.app import Robin, internals
from robin.errors import ConfigError
from robin.store.store import Store


class Backend(Protocol):
    """What a mode uses in place of the app's stores and resources. `FakeJobs` implements it."""

    _overrides: dict[object, Any]

    def _store_for(self, real_store: Store) -> Store: ...


BackendT = TypeVar("BackendT", bound=Backend | None)

# The modes of the current thread or task, oldest first.
_context_modes: ContextVar[tuple["Mode[Any]", ...]] = ContextVar("robin.testing", default=())
# The modes with `default=True`. An app is a key here once the testing hooks are installed in it.
_default_modes: WeakKeyDictionary[Robin, list["Mode[Any]"]] = WeakKeyDictionary()


class Mode(Generic[BackendT]):
    """A testing mode, as returned by `fake`, `inline` and `real`. It has no effect until it is started.

    Use it in a `with` statement. Where that does not fit, as in unittest's `setUp`, call `start` and `stop`.

    Example:
        >>> import robin.testing
        >>> mode = robin.testing.fake(app)
        >>> jobs = mode.start()
        >>> handle = send_receipt.perform_async(7)
        >>> len(jobs.of(send_receipt))
        1
        >>> mode.stop()
    """

    def __init__(self, app: Robin, make_backend: Callable[[], BackendT], default: bool) -> None:
        if not isinstance(app, Robin):
            raise ConfigError(f"A testing mode needs the robin.Robin app, not a {type(app).__name__}.")
        self._app = app
        self._make_backend = make_backend
        self._default = default
        self._active = False

    def start(self) -> BackendT:
        """Put the app in this mode, until `stop` is called.

        Returns:
            A new `FakeJobs` with no jobs for `fake` and `inline`, or None for `real`.

        Raises:
            MissingExtra: The mode is `fake` or `inline`, and the `testing` extra is not installed.
        """
        app = self._app
        self._backend, self._active = self._make_backend(), True
        if app not in _default_modes:
            _default_modes[app] = []
            internals(app).client.stores.test_override = lambda real_store: (
                backend._store_for(real_store) if (backend := _current_backend(app)) else real_store
            )
            app.resource._overrides = lambda: _current_overrides(app)
        if self._default:
            _default_modes[app].append(self)
        else:
            _context_modes.set((*_context_modes.get(), self))
        return self._backend

    def stop(self) -> None:
        """End this mode, so that the previous one applies again. Jobs that are still in memory do not run."""
        # A task that was created in this mode has its own copy of the context, so it needs the flag to see the end.
        self._active = False
        _default_modes[self._app] = [mode for mode in _default_modes.get(self._app, ()) if mode._active]
        _context_modes.set(tuple(mode for mode in _context_modes.get() if mode._active))

    def __enter__(self) -> BackendT:
        """Start the mode, and return what `start` returns. The mode stops when the `with` block ends."""
        return self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.stop()


def context_for(app: Robin, backend: Backend) -> Context:
    """Return a context in which to run a job. As on a server, the test's context variables are not set in it.

    Only the modes are copied, and `app` uses `backend`, so that what the job pushes also stays in memory.
    """
    context = Context()
    context.run(_context_modes.set, _context_modes.get())
    context.run(Mode(app, lambda: backend, False).start)
    return context


def _current_backend(app: Robin) -> Backend | None:
    """Return the backend of the mode that applies here, or None if the app should use its real Redis."""
    modes = (*_default_modes[app], *_context_modes.get())
    return next((mode._backend for mode in reversed(modes) if mode._app is app and mode._active), None)


def _current_overrides(app: Robin) -> Mapping[object, Any]:
    return backend._overrides if (backend := _current_backend(app)) else {}
