"""The replacement for `celery.result`: objects that read the state and the result of tasks."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from robin.integrations.celery import exceptions, states
from robin.integrations.celery.apps import current
from robin.integrations.celery.backend import State
from robin.integrations.celery.unsupported import refuse, unsupported_getattr
from robin.model.run import current_run as running

_UNSUPPORTED = "then collect children graph args kwargs name worker date_done backend"
_joining_allowed = ContextVar("robin.celery.join", default=False)


@contextmanager
def allow_join_result() -> Iterator[None]:
    """Return a context manager inside which a task may wait for another task's result.

    That is normally an error, because it deadlocks if every thread waits for a task that has no thread to run on.

    Returns:
        A context manager, for `with`.
    """
    token = _joining_allowed.set(True)
    try:
        yield
    finally:
        _joining_allowed.reset(token)


class AsyncResult:
    """A reference to a task that was sent. Use it to read the task's state, or to wait for its result.

    Reading needs the setting `result_backend`. Without it, `NotImplementedError` is raised.

    Args:
        id: The task's id.
        backend: Accepted for compatibility. It has no effect.
        task_name: Accepted for compatibility. It has no effect.
        app: The Celery app. The default is the current app.
        parent: The result of the previous step in a chain.

    Attributes:
        id: The task's id.
        task_id: The same as `id`.
        app: The Celery app.
        parent: The result of the previous step in a chain, or None.
        ignored: Whether the task was sent with `ignore_result`. If so, `get` returns None at once.

    Raises:
        ValueError: `id` is None.
    """

    def __init__(
        self, id: str, backend: object = None, task_name: object = None, app: Any = None, parent: Any = None
    ) -> None:
        if id is None:
            raise ValueError("AsyncResult needs a task's id.")
        self.id = self.task_id = str(id)
        self.app = app or current()
        self.parent = parent
        self.ignored = False
        self._final_state: State | None = None

    @property
    def state(self) -> str:
        """The task's state, such as "SUCCESS". An id that is unknown or has expired is "PENDING"."""
        return self._state().name

    @property
    def result(self) -> Any:
        """The task's return value, its exception, or the `meta` from `update_state`. None if there is none yet."""
        return self._state().result

    status, info = state, result

    @property
    def traceback(self) -> str | None:
        """The traceback as text, if the task failed or is waiting for a retry. Otherwise None."""
        return self._state().traceback

    def ready(self) -> bool:
        """Return whether the task has finished: it succeeded, failed or was revoked."""
        return self.state in states.READY_STATES

    def successful(self) -> bool:
        """Return whether the task has succeeded."""
        return self.state == states.SUCCESS

    def failed(self) -> bool:
        """Return whether the task has failed. A task that will be retried has not."""
        return self.state == states.FAILURE

    def get(
        self,
        timeout: float | None = None,
        propagate: bool = True,
        interval: float = 0.5,
        disable_sync_subtasks: bool = True,
        **others: Any,
    ) -> Any:
        """Wait for the task to finish, and return its result.

        Args:
            timeout: The longest time to wait, in seconds. None means no limit.
            propagate: Whether to raise the exception of a failed or revoked task. If False, it is returned.
            interval: Seconds between checks, used only for a task that raised `Ignore`. Other waits don't poll.
            disable_sync_subtasks: Whether waiting inside a task is an error. See `allow_join_result`.
            **others: `no_ack` and `follow_parents` are accepted, and have no effect.

        Returns:
            What the task returned, or None if its result is ignored.

        Raises:
            TimeoutError: The task did not finish in time. This is the class in `exceptions`, not Python's.
            RuntimeError: This was called inside a task.
            Unsupported: Any other option was given.
            Exception: The task's own exception, if it failed and `propagate` is True.
        """
        for name in others.keys() - {"no_ack", "follow_parents"}:
            refuse(f"The option {name} of get")
        if self.ignored:
            return None
        if self._final_state is None and disable_sync_subtasks and running.get() and not _joining_allowed.get():
            raise RuntimeError("Never call result.get() within a task: it would hold a thread that the other may need.")
        deadline = None if timeout is None else time.monotonic() + timeout
        while (state := self._state()).name not in states.READY_STATES:
            if (remaining := None if deadline is None else deadline - time.monotonic()) is not None and remaining <= 0:
                raise exceptions.TimeoutError("The operation timed out.")
            if self._job_finished:  # it raised Ignore, so poll: only `update_state` can still finish it
                time.sleep(min(interval, remaining or interval))
            else:
                self.app._backend.wait(self.id, remaining)
        if propagate and state.name in states.PROPAGATE_STATES:
            raise state.result if isinstance(state.result, BaseException) else exceptions.TaskError(state.result)
        return state.result

    wait = get

    def revoke(self, terminate: bool = False, **others: Any) -> None:
        """Cancel the task, so that it does not start. A task that is already running is not stopped.

        Args:
            terminate: Must be False. A running task can check `robin.current_job().cancelled` instead.
            **others: Celery's other options. Each must be unset or false.

        Raises:
            Unsupported: `terminate` or another option is set.
        """
        self.app.control.revoke(self.id, terminate=terminate, **others)

    def forget(self) -> None:
        """Delete the task's stored result."""
        self._final_state = None
        self.app._backend.forget(self.id)

    def as_tuple(self) -> tuple[Any, None]:
        """Return `((id, parent), None)`, the form in which a result is written as JSON."""
        return (self.id, self.parent and self.parent.as_tuple()), None

    __json__ = as_tuple

    def __getattr__(self, name: str) -> Any:
        if name in _UNSUPPORTED.split():
            return refuse(f"A result's {name}")
        raise AttributeError(name)

    def __eq__(self, other: object) -> bool:
        return getattr(other, "id", other) == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.id}>"

    def _state(self) -> State:
        """Read the state from Redis. A final state is read only once."""
        if self._final_state:
            return self._final_state
        self.app._backend.require()
        state, self._job_finished = self.app._backend.read(self.id)
        self._final_state = state if state.name in states.READY_STATES else None
        return state  # type: ignore[no-any-return]


class EagerResult(AsyncResult):
    """The result of a task that ran in the caller's thread, through `apply` or `task_always_eager`.

    It holds its value in memory, and needs no result backend.

    Args:
        id: The task's id.
        ret_value: What the task returned, or the exception that it raised.
        state: The task's final state.
        traceback: The traceback as text, if the task failed.
    """

    def __init__(self, id: str, ret_value: Any, state: str, traceback: str | None = None) -> None:
        super().__init__(id)
        self._final_state = State(state, ret_value, traceback)

    def get(self, timeout: float | None = None, propagate: bool = True, *more: Any, **others: Any) -> Any:
        """Return the task's result, without waiting.

        Args:
            timeout: Has no effect, since the task has already run.
            propagate: Whether to raise the exception of a failed task. If False, it is returned.
            *more: Accepted for compatibility, and ignored.
            **others: Accepted for compatibility, and ignored.

        Returns:
            What the task returned, or None if it raised `Ignore` or `Reject`.

        Raises:
            Exception: The task's own exception, if it failed and `propagate` is True.
        """
        return super().get(timeout, propagate) if self.ready() else None

    wait = get

    def forget(self) -> None:
        """Do nothing, since an eager result is not stored."""


class GroupResult:
    """The results of a group's tasks. It supports iteration, indexing and `len`.

    Args:
        id: The group's id.
        results: The result of each task, in order.
        parent: The result of the previous step in a chain.
        app: Accepted for compatibility. It has no effect.

    Attributes:
        id: The group's id.
        results: The result of each task, in order.
        children: The same as `results`.
        parent: The result of the previous step in a chain, or None.
    """

    def __init__(self, id: str | None = None, results: Sequence[Any] = (), parent: Any = None, app: Any = None) -> None:
        self.id = id
        self.results = self.children = list(results)
        self.parent = parent

    def get(self, timeout: float | None = None, propagate: bool = True, **others: Any) -> list[Any]:
        """Wait for every task to finish, and return their results.

        Args:
            timeout: The longest time to wait for all of them together, in seconds. None means no limit.
            propagate: Whether to raise the exception of a failed task. If False, it is put in the list.
            **others: Further options for `AsyncResult.get`.

        Returns:
            The results, in the order of the group's tasks.

        Raises:
            TimeoutError: The tasks did not finish in time. This is the class in `exceptions`, not Python's.
            Exception: The exception of the first failed task in the group, if `propagate` is True.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        return [result.get(deadline and max(0.0, deadline - time.monotonic()), propagate, **others) for result in self]

    join = join_native = get

    def ready(self) -> bool:
        """Return whether every task has finished."""
        return all(result.ready() for result in self)

    def waiting(self) -> bool:
        """Return whether at least one task has not finished."""
        return not self.ready()

    def successful(self) -> bool:
        """Return whether every task has succeeded."""
        return all(result.successful() for result in self)

    def failed(self) -> bool:
        """Return whether at least one task has failed."""
        return any(result.failed() for result in self)

    def completed_count(self) -> int:
        """Return how many tasks have succeeded. Failed tasks are not counted."""
        return sum(result.successful() for result in self)

    def revoke(self, **options: Any) -> None:
        """Cancel every task that has not started.

        Args:
            **options: The options of `AsyncResult.revoke`.
        """
        for result in self:
            result.revoke(**options)

    def forget(self) -> None:
        """Delete the stored result of every task."""
        for result in self:
            result.forget()

    def save(self) -> "GroupResult":
        """Store the ids of the group's tasks through the current app, so that `restore` can find them.

        Returns:
            This result.

        Raises:
            NotImplementedError: The current app has no result backend.
        """
        current()._backend.require()
        current()._backend.write(self.id, "GROUP", _nested_ids(self))
        return self

    @classmethod
    def restore(cls, id: str, app: Any = None) -> "GroupResult | None":
        """Load a group's result that was stored with `save`.

        Args:
            id: The group's id.
            app: The Celery app. The default is the current app.

        Returns:
            The group's result, or None if it was not saved or has expired.
        """
        state = (app or current())._backend.read(id)[0]
        return cls(id, _results_from_ids(state.result, app)) if state.name == "GROUP" else None

    def as_tuple(self) -> tuple[Any, list[Any]]:
        """Return `((id, parent), results)`, the form in which a group's result is written as JSON."""
        return (self.id, self.parent and self.parent.as_tuple()), [result.as_tuple() for result in self]

    __json__ = as_tuple

    def __iter__(self) -> Iterator[Any]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Any:
        return self.results[index]


def _nested_ids(group: GroupResult) -> list[Any]:
    """Return the ids of a group's tasks, with an inner list for each inner group."""
    return [_nested_ids(result) if isinstance(result, GroupResult) else result.id for result in group]


def _results_from_ids(ids: list[Any], app: Any) -> list[Any]:
    """Reverse `_nested_ids`."""
    return [
        GroupResult(None, _results_from_ids(item, app)) if isinstance(item, list) else AsyncResult(item, app=app)
        for item in ids
    ]


__getattr__ = unsupported_getattr(__name__)
