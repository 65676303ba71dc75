"""The result backend: stores and reads the state of each task in Robin's Redis.

A state comes from two places. Robin writes a result record when the job finishes. States such as STARTED, RETRY and
those from `update_state` are stored in the job's metadata.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from robin.app import Robin, internals
from robin.features.encryption import cipher
from robin.features.results import metadata, storage
from robin.integrations.celery import codec, exceptions, states
from robin.logs import format_error
from robin.model import payload
from robin.model.text import shorten
from robin.store.store import Store
from robin.system import interrupts

_ONE_DAY, _FIFTY_YEARS = 86_400.0, 50 * 365 * 86_400.0


@dataclass(frozen=True, slots=True)
class State:
    """A task's state: its name (such as SUCCESS), the return value or exception, and the traceback of a failure."""

    name: str = states.PENDING
    result: Any = None
    traceback: str | None = None


class ResultBackend:
    """Reads and writes task states for one Celery app."""

    def __init__(self, app: Callable[[], Robin], conf: Mapping[str, Any]) -> None:
        self._app = app
        self._conf = conf

    @property
    def enabled(self) -> bool:
        """Whether the app has a `result_backend` setting."""
        return bool(self._conf["result_backend"])

    @property
    def result_ttl(self) -> float:
        """How long results are kept, in seconds. Without a result backend, only chords keep any, for one day."""
        expires = self._conf["result_expires"]
        seconds = expires.total_seconds() if isinstance(expires, timedelta) else expires
        return float(seconds or _FIFTY_YEARS) if self.enabled else _ONE_DAY

    def require(self) -> None:
        """Raise `NotImplementedError` if no result backend is configured."""
        if not self.enabled:
            raise NotImplementedError('No result backend is configured. Set result_backend to "redis://".')

    def write(self, task_id: str, state: str, result: Any) -> None:
        """Store a task's state, with a value or an exception. Nothing is stored without a result backend."""
        failed = isinstance(result, BaseException)
        fields = (
            {"result": codec.encode_error(result), "traceback": shorten(format_error(result), 20_000)}
            if failed
            else {"result": codec.encode(result)}
        )
        if self.enabled:
            metadata.write(self._store(), task_id, "state", {"status": state, **fields}, self.result_ttl)

    def finish_unsent(self, task_id: str, state: str, error: BaseException) -> None:
        """Store the final state of a task that will never be sent, because an earlier one failed or was revoked.

        A result record is written too, which wakes up anyone who waits for the task.
        """
        self.write(task_id, state, error)
        if self.enabled:
            storage.write_record(self._store(), task_id, self.result_ttl, payload.encode({"status": "discarded"}))

    def forget(self, task_id: str) -> None:
        """Delete the task's stored result."""
        storage.forget(self._store(), task_id)

    def read(self, task_id: str) -> tuple[State, bool]:
        """Return the task's state, and whether its job has finished."""
        note, ending = metadata.read(self._store(), task_id)
        noted = note.get("state")
        fields: Any = noted.value if noted else {"status": states.PENDING, "result": None}
        is_error = fields["status"] in states.EXCEPTION_STATES and "exc_type" in (
            fields["result"] if isinstance(fields["result"], dict) else ()
        )
        result = codec.decode_error(fields["result"]) if is_error else codec.decode(fields["result"])
        state = State(fields["status"], result, fields.get("traceback"))
        return (state, False) if ending is None else (_final_state(self._decode_record(task_id, ending), state), True)

    def results(self, task_ids: Sequence[str]) -> dict[str, Any]:
        """Return each task's result as plain JSON, by task id. Raise `ChordError` unless all have succeeded."""
        raw_records = storage.read_records(self._store(), task_ids)
        records = ((task_id, self._decode_record(task_id, raw_record)) for task_id, raw_record in raw_records.items())
        results = {task_id: record["result"] for task_id, record in records if "result" in record}
        if missing := [task_id for task_id in task_ids if task_id not in results]:
            failed = next((task_id for task_id in missing if self.read(task_id)[1]), missing[0])
            raise exceptions.ChordError(f"Dependency {failed} raised {self.read(failed)[0].result!r}")
        return results

    def reset_result_ttl(self, task_ids: Sequence[str]) -> None:
        """Give these results the normal expiry time. They were kept for longer while their chord needed them."""
        storage.expire(self._store(), task_ids, self.result_ttl)

    def wait(self, task_id: str, seconds: float | None) -> None:
        """Block until the task's job has finished, or until `seconds` have passed."""
        store = self._store().partitions.for_id(task_id)
        with store.waiters().expect(storage.record_key(store, task_id)) as record_written, suppress(TimeoutError):
            interrupts.result_of(record_written, seconds)

    def _store(self) -> Store:
        return internals(self._app()).store()

    def _decode_record(self, task_id: str, raw_record: bytes) -> dict[str, Any]:
        """Decrypt a job's result record if it is encrypted, and parse it."""
        record: dict[str, Any] = json.loads(
            cipher.decrypt_result(self._app().config.encryption_keys, task_id, raw_record)
        )
        return record


def _final_state(record: Mapping[str, Any], written_state: State) -> State:
    """Return the state of a finished task, from its job's result record and the last state written for it."""
    if "result" in record:
        return State(states.SUCCESS, codec.decode(record["result"]))
    error_class = record.get("error_class")
    if written_state.name in states.READY_STATES or error_class == "robin.Discard":
        return written_state
    if error_class is None:
        return State(states.REVOKED, exceptions.TaskRevokedError("revoked"))
    module, _, name = error_class.rpartition(".")
    fields = {"exc_type": name, "exc_module": module or "builtins", "exc_message": [record.get("error_message")]}
    return State(states.FAILURE, codec.decode_error(fields))
