"""An iterable job's position, which travels in its own bytes, and the duty of saving it while the job runs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from robin.config import Config
from robin.features.encryption import cipher
from robin.features.iterable import storage
from robin.model import payload
from robin.model.context import RunningJob
from robin.model.iteration_state import Checkpoint, IterationState
from robin.worker.execute.runner import Runner
from robin.worker.services.service import Service
from robin.worker.state import ServerState


def position_in(job: RunningJob, chosen: Mapping[str, Any], config: Config) -> IterationState:
    mark = None
    if type(stored := job.payload.get("iteration")) is dict:
        sealed, done = stored.get("encrypted"), stored.get("done")
        cursor = cipher.open_cursor(config.encryption_keys, job.jid, sealed) if sealed else stored.get("cursor")
        mark = Checkpoint(cursor, done if type(done) is int else 0)
    runtime = chosen["max_iteration_runtime"] or config.max_iteration_runtime
    return IterationState(mark, runtime, config.shutdown_timeout, saved=mark)


def with_mark(raw: bytes, mark: Checkpoint | None, config: Config) -> bytes:
    """The job's bytes, to resume from `mark`."""
    if mark is None:
        return raw
    job = payload.decode(raw)
    earlier, cursor = job.get("iteration"), {"cursor": mark.cursor}
    if "encrypted" in job:
        keys = cipher.key_of(config.encryption_keys, job)
        cursor = {"encrypted": cipher.seal_cursor(keys, str(job.get("jid", "")), mark.cursor)}
    job["iteration"] = {**cursor, "done": mark.done}
    job.pop("expires_at", None)  # it has started
    if not (type(earlier) is dict and earlier.get("done") == mark.done) and mark.done:
        job.pop("limited_count", None)  # a limit that lets it get further is no failure, however often it is hit
    return payload.encode(job)


class Checkpoints(Service):
    """On a thread of its own, so that no item waits for Redis, and a slow item does not hold up those before it."""

    def __init__(self, state: ServerState, runners: Callable[[], Iterable[Runner]]) -> None:
        super().__init__("checkpoints", state)
        self._seats = runners
        self._connection = state.store.connect()

    def tick(self) -> float:
        state = self._state
        for job, field, raw, _ in filter(None, (runner.run for runner in self._seats())):
            if (position := job._position) and (mark := position.mark) is not position.saved:
                advanced, stored = position.advanced, with_mark(raw, mark, state.config)
                held = storage.save_checkpoint(
                    state.store, self._connection, state.identity, field, stored, advanced=advanced
                )
                position.saved, position.lost = mark, not held
        return state.config.checkpoint_interval

    def close(self) -> None:
        self._connection.close()
