"""`celery.result`."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from robin.integrations.celery import exceptions, states
from robin.integrations.celery.apps import current
from robin.integrations.celery.backend import State
from robin.integrations.celery.unsupported import refuse, unsupported_getattr
from robin.model.context import running

_UNSUPPORTED = "then collect children graph args kwargs name worker date_done backend"
_joining_allowed = ContextVar("robin.celery.join", default=False)


@contextmanager
def allow_join_result() -> Iterator[None]:
    token = _joining_allowed.set(True)
    try:
        yield
    finally:
        _joining_allowed.reset(token)


class AsyncResult:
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
        return self._state().name

    @property
    def result(self) -> Any:
        return self._state().result

    status, info = state, result

    @property
    def traceback(self) -> str | None:
        return self._state().traceback

    def ready(self) -> bool:
        return self.state in states.READY_STATES

    def successful(self) -> bool:
        return self.state == states.SUCCESS

    def failed(self) -> bool:
        return self.state == states.FAILURE

    def get(
        self,
        timeout: float | None = None,
        propagate: bool = True,
        interval: float = 0.5,
        disable_sync_subtasks: bool = True,
        **others: Any,
    ) -> Any:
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
            if self._job_finished:  # it was ignored, so only `update_state` can still end it
                time.sleep(min(interval, remaining or interval))
            else:
                self.app._backend.wait(self.id, remaining)
        if propagate and state.name in states.PROPAGATE_STATES:
            raise state.result if isinstance(state.result, BaseException) else exceptions.TaskError(state.result)
        return state.result

    wait = get

    def revoke(self, terminate: bool = False, **others: Any) -> None:
        self.app.control.revoke(self.id, terminate=terminate, **others)

    def forget(self) -> None:
        self._final_state = None
        self.app._backend.forget(self.id)

    def as_tuple(self) -> tuple[Any, None]:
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
        if self._final_state:
            return self._final_state
        self.app._backend.require()
        state, self._job_finished = self.app._backend.read(self.id)
        self._final_state = state if state.name in states.READY_STATES else None
        return state  # type: ignore[no-any-return]


class EagerResult(AsyncResult):
    def __init__(self, id: str, ret_value: Any, state: str, traceback: str | None = None) -> None:
        super().__init__(id)
        self._final_state = State(state, ret_value, traceback)

    def get(self, timeout: float | None = None, propagate: bool = True, *more: Any, **others: Any) -> Any:
        return super().get(timeout, propagate) if self.ready() else None

    wait = get

    def forget(self) -> None:
        """Nothing was stored."""


class GroupResult:
    def __init__(self, id: str | None = None, results: Sequence[Any] = (), parent: Any = None, app: Any = None) -> None:
        self.id = id
        self.results = self.children = list(results)
        self.parent = parent

    def get(self, timeout: float | None = None, propagate: bool = True, **others: Any) -> list[Any]:
        deadline = None if timeout is None else time.monotonic() + timeout
        return [result.get(deadline and max(0.0, deadline - time.monotonic()), propagate, **others) for result in self]

    join = join_native = get

    def ready(self) -> bool:
        return all(result.ready() for result in self)

    def waiting(self) -> bool:
        return not self.ready()

    def successful(self) -> bool:
        return all(result.successful() for result in self)

    def failed(self) -> bool:
        return any(result.failed() for result in self)

    def completed_count(self) -> int:
        return sum(result.successful() for result in self)

    def revoke(self, **options: Any) -> None:
        for result in self:
            result.revoke(**options)

    def forget(self) -> None:
        for result in self:
            result.forget()

    def save(self) -> "GroupResult":
        current()._backend.require()
        current()._backend.write(self.id, "GROUP", _nested_ids(self))
        return self

    @classmethod
    def restore(cls, id: str, app: Any = None) -> "GroupResult | None":
        state = (app or current())._backend.read(id)[0]
        return cls(id, _results_from_ids(state.result, app)) if state.name == "GROUP" else None

    def as_tuple(self) -> tuple[Any, list[Any]]:
        return (self.id, self.parent and self.parent.as_tuple()), [result.as_tuple() for result in self]

    __json__ = as_tuple

    def __iter__(self) -> Iterator[Any]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Any:
        return self.results[index]


def _nested_ids(group: GroupResult) -> list[Any]:
    return [_nested_ids(result) if isinstance(result, GroupResult) else result.id for result in group]


def _results_from_ids(ids: list[Any], app: Any) -> list[Any]:
    return [
        GroupResult(None, _results_from_ids(item, app)) if isinstance(item, list) else AsyncResult(item, app=app)
        for item in ids
    ]


__getattr__ = unsupported_getattr(__name__)
