"""`robin celery import`: turns the messages in Celery's own keys into jobs.

A message moves in three steps, each atomic and harmless to repeat. It is claimed, so that no worker of Celery's can
take it. Its job is pushed, with an idempotency key that was chosen at the claim. Then the claim is released.
"""

import json
import math
import os
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from robin.app import Robin, internals
from robin.client.together import Together
from robin.errors import ArgumentError, RobinError, StoreError
from robin.features.idempotency.redis_keys import IdempotencyKey
from robin.integrations.kombu import messages
from robin.integrations.kombu.moving.storage import REMEMBER_FINISHED, REMEMBER_UNFINISHED, CeleryQueues
from robin.model.text import message_of

_CHUNK_SIZE = 100
_MAX_LISTED = 1000
_MIN_SURVEY_GAP = 2.0
_SURVEY_SHARE = 0.02  # of the time, since a survey scans the whole database
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


class Candidate(NamedTuple):
    """A message that may be moved. `member` is what removes it from its key, and `message` is `None` if unreadable."""

    member: bytes
    queue: str
    message: Any
    idempotency_key: str


class Importer:
    """Moves one broker's messages.

    Args:
        app: The app to push through. It must be this command's alone, because a setting of it is changed.
        broker: Where the messages are.
        queues: The only queues to take from. If there are none, it takes from all that it finds.
        known_queues: Queues to look at even if nothing has declared them in the broker.
        dry_run: Only count the messages.
        workers_stopped: What to assume if Redis does not say whether Celery's workers are connected.

    Attributes:
        moved: How many messages it has moved, by queue.
        held: How many unacknowledged messages it last left to the workers that hold them.
    """

    def __init__(
        self,
        app: Robin,
        broker: CeleryQueues,
        *,
        queues: Collection[str] = (),
        known_queues: Collection[str] = (),
        dry_run: bool = False,
        workers_stopped: bool = True,
    ) -> None:
        app.config.idempotency_keep_for = REMEMBER_UNFINISHED
        self.moved = Counter[str]()
        self.held = 0
        self._app = app
        self._broker = broker
        self._only_queues = set(queues)
        self._queues = {*(queues or known_queues)}
        self._dry_run = dry_run
        self._workers_stopped = workers_stopped
        self._left: dict[int, dict[str, Any]] = {}
        self._skipped = Counter[str]()  # how many messages to step over at the old end of each list
        self._next_survey_at = -math.inf

    @property
    def left(self) -> list[dict[str, Any]]:
        """The key, task, id and reason of each message that can't be a job, up to 1,000 of them."""
        return list(self._left.values())

    def survey_if_due(self) -> None:
        """Look for new queues, and move the unacknowledged messages that no worker will finish."""
        if (started_at := time.monotonic()) < self._next_survey_at:
            return
        if not self._only_queues:
            self._queues |= self._broker.declared_queues()
        gap = max(_MIN_SURVEY_GAP, (time.monotonic() - started_at) / _SURVEY_SHARE)
        self.finish_claimed()
        self._move_unacked()
        self._skipped.clear()
        self._next_survey_at = time.monotonic() + gap

    def run(self) -> None:
        """Move everything that is there now."""
        self.survey_if_due()
        while self.move_waiting():
            pass

    def move_waiting(self) -> bool:
        """Move the oldest messages of each list, and return whether there may be more."""
        if not self._dry_run:
            self.finish_claimed()  # while Robin's Redis takes no jobs, this raises, and nothing more is claimed
        has_more = False
        for key, queue in self._broker.lists_with_messages(self._queues).items():
            raws = self._broker.oldest(key, self._skipped[key], _CHUNK_SIZE)
            taken = self._move(key, [Candidate(raw, queue, _parsed(raw), _new_key()) for raw in raws])
            self._skipped[key] += len(raws) - taken
            has_more |= len(raws) == _CHUNK_SIZE
        return has_more

    def finish_claimed(self) -> None:
        """Push the jobs of the claimed messages, including those of an import that was killed."""
        if not (entries := self._broker.claimed()):
            return
        accepted, block = self._prepare("claimed", [Candidate(entry, *json.loads(entry)) for entry in entries])
        if not self._dry_run:
            for request in block.requests.values():  # not through the push buffer, which may only hold them in memory
                request.send()
            self._broker.release([each.member for each in accepted])
        self.moved.update(each.queue for each in accepted)
        if not self._dry_run:
            store = internals(self._app).store()
            prefix = store.keys.of(IdempotencyKey.idempotency)
            store.read([("EXPIRE", prefix + each.idempotency_key.encode(), REMEMBER_FINISHED) for each in accepted])

    def _move_unacked(self) -> None:
        """Take them all if Celery's workers are gone. Otherwise take those that Celery would deliver again."""
        broker, self.held = self._broker, 0
        if not (ages := broker.unacked_ages()):
            return
        has_workers = broker.has_workers()  # asked second, so that a worker that starts now holds none of these
        takes_all = self._workers_stopped if has_workers is None else not has_workers
        tags = [tag for tag, age in ages.items() if takes_all or age > broker.visibility_timeout]
        self.held = len(ages) - len(tags)
        for start in range(0, len(tags), _CHUNK_SIZE):
            entries = broker.unacked(tags[start : start + _CHUNK_SIZE])
            candidates = (self._unacked_candidate(tag, entry) for tag, entry in entries.items())
            only = self._only_queues
            self._move(broker.unacked_key, [each for each in candidates if not only or each.queue in only])

    def _unacked_candidate(self, tag: bytes, entry: bytes) -> Candidate:
        match _parsed(entry):
            case [{"properties": {"delivery_info": dict(info)}} as message, str(exchange), str(routing_key)]:
                info["redelivered"] = True
                return Candidate(tag, self._broker.queue_for(exchange, routing_key), message, _new_key())
        return Candidate(tag, "", None, "")

    def _move(self, key: str, candidates: Sequence[Candidate]) -> int:
        """Move the candidates that can be jobs, and return how many have left the key."""
        accepted, _ = self._prepare(key, candidates)
        if self._dry_run:
            self.moved.update(each.queue for each in accepted)
            return 0
        if accepted:
            self._broker.claim(key, [(each.member, json.dumps(each[1:]).encode()) for each in accepted])
            self.finish_claimed()
        return len(accepted)

    def _prepare(self, key: str, candidates: Iterable[Candidate]) -> tuple[list[Candidate], Together]:
        """Return the candidates that can be jobs, and their pushes, which are not sent. The rest are noted."""
        accepted, block = [], internals(self._app).client.together()
        block.__enter__()
        try:
            for each in candidates:
                try:
                    if not (job := messages.to_job(each.message, each.queue, self._broker.priority_steps)):
                        raise ArgumentError("It is not a Celery task's message.")
                    job.push(self._app, idempotency_key=each.idempotency_key)
                    accepted.append(each)
                except StoreError:
                    raise
                except RobinError as error:
                    self._leave(key, each, message_of(error, 300))
                except _MALFORMED:
                    self._leave(key, each, "It is not a Celery task's message.")
        finally:
            block.close()
        return accepted, block

    def _leave(self, key: str, candidate: Candidate, reason: str) -> None:
        match candidate.message:
            case {"headers": {"task": str(task), "id": str(task_id)}}:
                row = {"key": key, "task": task[:200], "id": task_id[:200], "why": reason}
            case _:
                row = {"key": key, "task": "", "id": "", "why": reason}
        if len(self._left) < _MAX_LISTED:
            self._left[hash((key, candidate.member))] = row


def _new_key() -> str:
    """A message's own ids won't do: an exchange may copy it to several queues, and it may be exported and come back."""
    return f"celery-import:{os.urandom(12).hex()}"


def _parsed(raw: bytes) -> Any:
    try:
        return json.loads(raw)
    except (ValueError, RecursionError):
        return None
