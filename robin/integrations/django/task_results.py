"""Builds Django's `TaskResult` from a job's metadata and its result record.

Each attempt writes a "began" and an "ended" entry to the metadata. Robin writes the result record when the job ends.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from copy import copy, deepcopy
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.utils import timezone

from robin import errors
from robin.app import Robin, internals
from robin.app.running_job import RunningJob
from robin.config import Config
from robin.features.encryption import cipher
from robin.features.results import metadata
from robin.features.results.metadata import MetadataEntry
from robin.features.results.record import result_in
from robin.integrations.django.task_api import base, normalize_json, signals
from robin.jobs.plain_json import is_plain
from robin.jobs.serialization import TYPED_RESULT, encode_result
from robin.logs import format_error
from robin.model.payload import Payload, name_of, seconds_of
from robin.model.text import shorten
from robin.worker.state import hostname

_Status = base.TaskResultStatus
_NOT_FAILURES = errors.Shutdown | errors.OverLimit
_FIELD = "django_task"


def fields_for(task: Any, enqueued_at: datetime) -> Payload:
    """The payload's record of a call of `enqueue`, from which any process can build the same result."""
    run_after = task.run_after and task.run_after.isoformat()
    return {_FIELD: {"backend": task.backend, "enqueued_at": enqueued_at.isoformat(), "run_after": run_after}}


def normalized(value: object, config: Config) -> Any:
    """Return an argument or a result as Django's other backends would give it: a tuple as a list, for example.

    One that they refuse, such as a UUID, is left for Robin to store with its type, unless `strict_args` is given.
    """
    try:
        return json.loads(json.dumps(normalize_json(value)))
    except (TypeError, ValueError):
        if config.strict_args is not None:
            raise
        return value


def new_result(task: Any, jid: str, args: list[Any], kwargs: dict[str, Any], enqueued_at: datetime) -> Any:
    """Return the `TaskResult` of a task that was just enqueued."""
    times = {"enqueued_at": enqueued_at, "started_at": None, "last_attempted_at": None, "finished_at": None}
    fields = {"task": task, "id": jid, "args": [], "kwargs": {}, "backend": task.backend}
    result = base.TaskResult(status=_Status.READY, errors=[], worker_ids=[], **times, **fields)
    return _changed(result, args=deepcopy(args), kwargs=deepcopy(kwargs))


def _changed(result: Any, **fields: object) -> Any:
    """Return a copy of a `TaskResult` with other fields. Its constructor would refuse typed arguments."""
    changed = copy(result)
    for name, value in fields.items():
        object.__setattr__(changed, name, value)
    return changed


def read(app: Robin, jid: str, tasks: Mapping[str, Any]) -> Any:
    """Return a job's current `TaskResult`, or None if Redis does not know the job or it is not one of `tasks`."""
    entries, ending = metadata.read(internals(app).client.store(), shorten(jid, 200))
    if "job" not in entries or (task := tasks.get(name := name_of(entries["job"].value))) is None:
        return None
    job = {**entries["job"].value, "class": name}
    if "enqueued_at" not in job and _FIELD not in job:
        task = task.using(run_after=_to_django_time(entries["job"].at))
    if "encrypted" in job:
        job |= cipher.decrypt_arguments(app.config.encryption_keys, job)
    arguments = internals(app).registry.with_rebuilt_arguments(job)
    result = _with_attempts(task, job, arguments, entries)
    if ending is None:
        return result
    record = json.loads(text := cipher.decrypt_result(app.config.encryption_keys, jid, ending))
    if TYPED_RESULT in record:
        record["result"] = result_in(text, jid, internals(app).registry.to_push)
    return _finished_result(result, record, max(entry.at for entry in entries.values()))


class Attempt:
    """Records the start and the end of one run of a task, and sends Django's signals for it.

    The records are only for `get_result`, so a failure to write them to Redis does not fail the task.
    """

    def __init__(self, app: Robin, task: Any, job: RunningJob) -> None:
        self._app = app
        self._store = internals(app).store()
        self._task = task
        self._job = job
        self._attempt_id = os.urandom(4).hex()
        self._sender = type(task.get_backend())

    def begin(self) -> list[Any]:
        """Record the start, and send `task_started`. Return `[context]` if the task takes one, and `[]` if not."""
        job, worker = self._job, {"worker": f"{hostname()}:{os.getpid()}"}
        entries = self._write("began", worker) or {"began": MetadataEntry(datetime.now(UTC), worker)}
        self._result = _with_attempts(self._task, job.payload, {"args": job.args, "kwargs": job.kwargs}, entries)
        signals.task_started.send(self._sender, task_result=self._result)
        return [base.TaskContext(task_result=self._result)] if self._task.takes_context else []

    def succeed(self, returned: object) -> Any:
        """Record a success, and send `task_finished`. Return the task's value, as it will be stored."""
        config, definition = self._app.config, internals(self._app).registry.to_run(self._job.name)
        value = normalized(returned, config)
        if definition and config.strict_args is None and not is_plain(value):
            # In Django, a value that can't be stored fails the task.
            encode_result(definition, value, config, secret="encrypted" in self._job.payload)
        self._write("ended", {})
        result = _finished_result(self._result, {"result": value}, datetime.now(UTC))
        signals.task_finished.send_robust(self._sender, task_result=result)
        return value

    def fail(self, error: BaseException) -> None:
        """Record that the attempt raised. A shutdown or a rate limit is not recorded as an error."""
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        interrupted = isinstance(error, _NOT_FAILURES) or (self._job.stopping and not isinstance(error, Exception))
        self._write("ended", {} if interrupted else {"class": path, "traceback": shorten(format_error(error), 20_000)})

    def _write(self, event: str, value: Mapping[str, Any]) -> dict[str, MetadataEntry] | None:
        """Add an entry to the job's metadata. Return all its entries, or None if nothing was written."""
        with suppress(errors.StoreError):
            if self._job.payload.get("created_at"):  # a job run by perform_inline has none, and is not in Redis
                return metadata.write(self._store, self._job.jid, f"{event} {self._attempt_id}", value)
        return None


def _with_attempts(task: Any, job: Payload, arguments: Payload, entries: Mapping[str, MetadataEntry]) -> Any:
    """Return the `TaskResult` of an unfinished task, with the times, workers and errors of its attempts so far."""
    starts = [entry for name, entry in entries.items() if name.startswith("began")]
    ends = [entry for name, entry in entries.items() if name.startswith("ended")]
    enqueued_at = _to_django_time(datetime.fromtimestamp(seconds_of(job.get("created_at")) or 0, UTC))
    changes = {"queue_name": job["queue"], "priority": job.get("priority", 0)}
    if call := job.get(_FIELD):  # a job has none if cron or Robin's own API pushed it
        enqueued_at = datetime.fromisoformat(call["enqueued_at"])
        changes |= {
            "backend": call["backend"],
            "run_after": call["run_after"] and datetime.fromisoformat(call["run_after"]),
        }
    if any(getattr(task, name) != value for name, value in changes.items()):
        with suppress(Exception):  # a middleware or `retry_queue` may have chosen a queue that Django does not know
            task = task.using(**changes)
    return _changed(
        new_result(task, job["jid"], arguments["args"], arguments.get("kwargs", {}), enqueued_at),
        status=_Status.RUNNING if starts and not (ends and ends[-1].at >= starts[-1].at) else _Status.READY,
        started_at=_to_django_time(starts[0].at) if starts else None,
        last_attempted_at=_to_django_time(starts[-1].at) if starts else None,
        errors=[_task_error(entry.value["class"], entry.value["traceback"]) for entry in ends if entry.value],
        worker_ids=[entry.value["worker"] for entry in starts],
    )


def _finished_result(result: Any, record: Mapping[str, Any], finished_at: datetime) -> Any:
    """Return `result` with the final status and the value or error from the job's result record."""
    if "result" in record:
        ended_at = _to_django_time(finished_at)
        return _changed(result, status=_Status.SUCCESSFUL, finished_at=ended_at, _return_value=record["result"])
    # A job that was cancelled, had expired or could not be decrypted never ran, so it has no error from an attempt.
    error_class = record.get("error_class") or (
        "robin.JobCancelled" if record["status"] == "cancelled" else "robin.JobFailed"
    )
    message = record.get("error_message") or f"Its job's status is {record['status']}."
    failures = result.errors or [
        _task_error(error_class if "." in error_class else f"builtins.{error_class}", f"{error_class}: {message}")
    ]
    return _changed(result, status=_Status.FAILED, finished_at=_to_django_time(finished_at), errors=failures)


def _task_error(path: str, traceback: str) -> Any:
    return base.TaskError(exception_class_path=path, traceback=traceback)


def _to_django_time(moment: datetime) -> datetime:
    """Return a time as the project expects it: aware with `USE_TZ`, and naive without."""
    return moment if settings.USE_TZ else timezone.make_naive(moment)
