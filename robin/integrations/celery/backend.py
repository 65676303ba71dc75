"""A task's state: its job's ending, and what the task has noted."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from robin.app import Robin
from robin.features.encryption import cipher
from robin.features.results import metadata
from robin.integrations.celery import codec, exceptions, states
from robin.logs import format_error
from robin.model import payload
from robin.model.text import shorten

_A_DAY, _FOR_EVER = 86_400.0, 50 * 365 * 86_400.0
_AT_ONCE = 1000


@dataclass(frozen=True, slots=True)
class State:
    name: str = states.PENDING
    result: Any = None
    traceback: str | None = None


class Backend:
    def __init__(self, app: Callable[[], Robin], conf: Mapping[str, Any]) -> None:
        self._app = app
        self._conf = conf

    @property
    def enabled(self) -> bool:
        return bool(self._conf["result_backend"])

    @property
    def keep_for(self) -> float:
        given = self._conf["result_expires"]
        seconds = given.total_seconds() if isinstance(given, timedelta) else given
        return float(seconds or _FOR_EVER) if self.enabled else _A_DAY

    def require(self) -> None:
        if not self.enabled:
            raise NotImplementedError('No result backend is configured. Set result_backend to "redis://".')

    def write(self, task_id: str, state: str, result: Any) -> None:
        failed = isinstance(result, BaseException)
        fields = (
            {"result": codec.of_error(result), "traceback": shorten(format_error(result), 20_000)}
            if failed
            else {"result": codec.encode(result)}
        )
        if self.enabled:
            metadata.write(self._app()._store(), task_id, "state", {"status": state, **fields}, self.keep_for)

    def end_unsent(self, task_id: str, state: str, error: BaseException) -> None:
        """For a task that was to follow one that has failed."""
        self.write(task_id, state, error)
        if self.enabled:
            self._app()._store().run("ending", [task_id, self.keep_for, payload.encode({"status": "discarded"})])

    def forget(self, task_id: str) -> None:
        self._app()._store().run("ending", [task_id, 0, ""])

    def read(self, task_id: str) -> tuple[State, bool]:
        """Its state, and whether its job has ended."""
        note, ending = metadata.read(self._app()._store(), task_id)
        noted = note.get("state")
        fields: Any = noted.value if noted else {"status": states.PENDING, "result": None}
        is_error = fields["status"] in states.EXCEPTION_STATES and "exc_type" in (
            fields["result"] if isinstance(fields["result"], dict) else ()
        )
        result = codec.as_error(fields["result"]) if is_error else codec.decode(fields["result"])
        state = State(fields["status"], result, fields.get("traceback"))
        return (state, False) if ending is None else (_ended(self._opened(task_id, ending), state), True)

    def results(self, task_ids: Sequence[str]) -> dict[str, Any]:
        """What each has returned, as plain JSON. Raises `ChordError` unless they have all succeeded."""
        store = self._app()._store()
        found: dict[str, Any] = {}
        for at in range(0, len(task_ids), _AT_ONCE):
            some = task_ids[at : at + _AT_ONCE]
            endings = store.read([("MGET", *(store.keys.ending + each.encode() for each in some))])[0]
            records = {each: self._opened(each, ending) for each, ending in zip(some, endings, strict=True) if ending}
            found |= {each: record["result"] for each, record in records.items() if "result" in record}
        if missing := [each for each in task_ids if each not in found]:
            failed = next((each for each in missing if self.read(each)[1]), missing[0])
            raise exceptions.ChordError(f"Dependency {failed} raised {self.read(failed)[0].result!r}")
        return found

    def release(self, task_ids: Sequence[str]) -> None:
        """Their chord has no more need of their results, which now last as any other does."""
        store, ms = self._app()._store(), int(self.keep_for * 1000)
        keys = [start + each.encode() for each in task_ids for start in (store.keys.ending, store.keys.note)]
        for at in range(0, len(keys), _AT_ONCE):
            store.read([("PEXPIRE", key, ms) for key in keys[at : at + _AT_ONCE]])

    def wait(self, task_id: str, seconds: float | None) -> None:
        """Until its job has ended, or for that long."""
        store = self._app()._store()
        with store.waiters().expect(store.keys.ending + task_id.encode()) as ending, suppress(TimeoutError):
            ending.result(seconds)

    def _opened(self, task_id: str, ending: bytes) -> dict[str, Any]:
        record: dict[str, Any] = json.loads(cipher.open_result(self._app().config.encryption_keys, task_id, ending))
        return record


def _ended(record: Mapping[str, Any], noted: State) -> State:
    if "result" in record:
        return State(states.SUCCESS, codec.decode(record["result"]))
    kind = record.get("error_class")
    if noted.name in states.READY_STATES or kind == "robin.Discard":
        return noted
    if kind is None:
        return State(states.REVOKED, exceptions.TaskRevokedError("revoked"))
    module, _, name = kind.rpartition(".")
    fields = {"exc_type": name, "exc_module": module or "builtins", "exc_message": [record.get("error_message")]}
    return State(states.FAILURE, codec.as_error(fields))
