"""`robin celery import`: moves messages from a Celery broker on Redis into Robin.

Each message is pushed to Robin before it is removed from the broker, so an interrupted import loses nothing.
"""

import base64
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from robin.app import Robin, internals
from robin.errors import RobinError, StoreError
from robin.integrations.celery import codec, routing, sending
from robin.integrations.celery.canvas import leaves, signature
from robin.model.text import message_of
from robin.store.store import Store

SEPARATOR = "\x06\x16"
_CHUNK_SIZE = 200
_DEDUPLICATION_SECONDS = 7 * 86_400
_STANDARD_HEADERS = (
    "lang task id shadow eta expires group group_index retries timelimit root_id parent_id argsrepr kwargsrepr origin "
    "ignore_result replaced_task_nesting stamped_headers stamps redelivered"
)


@dataclass(slots=True)
class ImportReport:
    """What an import did.

    Attributes:
        moved: How many messages were moved, by queue.
        left: The key, task, id and reason of each message that stays in the broker.
    """

    moved: Counter[str] = field(default_factory=Counter)
    left: list[dict[str, Any]] = field(default_factory=list)


class Unreadable(Exception):
    """A message can't be imported. The exception's text tells the user why."""


class MessageImporter:
    """Moves the messages of one broker, and records what it did in `report`.

    `prefix` and `separator` are the broker's transport options `global_keyprefix` and `sep`.
    """

    def __init__(
        self, app: Robin, broker: Store, *, dry_run: bool, prefix: str = "", separator: str = SEPARATOR
    ) -> None:
        self.report = ImportReport()
        self._app = app
        self._broker = broker
        self._dry_run = dry_run
        self._prefix = prefix
        self._separator = separator

    def queues(self) -> list[str]:
        """Return the names of the queues that Celery has declared in the broker."""
        bindings = [key for key in self._binding_keys() if not key.endswith((b"pidbox", b"celeryev"))]
        members = (
            member.decode()
            for binding in self._broker.read([("SMEMBERS", key) for key in bindings])
            for member in binding
        )
        return sorted({"celery", *(member.rpartition(self._separator)[2] for member in members)})

    def size(self, queues: Sequence[str]) -> int:
        """Count the messages in these queues, plus all unacknowledged messages."""
        lists = [("LLEN", key) for queue in queues for key in self._list_keys(queue)]
        return sum(self._broker.read([("HLEN", f"{self._prefix}unacked"), *lists]))

    def run(self, queues: Sequence[str], progress: Callable[[int], object], *, all_unacked: bool) -> None:
        """Move the unacknowledged messages, and then the waiting messages of each queue.

        Messages with an ETA are among the unacknowledged, because a Celery worker holds them until they are due. With
        `all_unacked`, those of other queues are moved too. `progress` is called with the size of each chunk.
        """
        unacked, index = f"{self._prefix}unacked", f"{self._prefix}unacked_index"
        tags = self._broker.read([("HKEYS", unacked)])[0]
        for start in range(0, len(tags), _CHUNK_SIZE):
            chunk = tags[start : start + _CHUNK_SIZE]
            entries = zip(chunk, self._broker.read([("HMGET", unacked, *chunk)])[0], strict=True)
            selected = [(tag, raw) for tag, raw in entries if raw and (all_unacked or _queue_of_unacked(raw) in queues)]
            moved = [selected[position][0] for position in self._push(unacked, [(raw, None) for _, raw in selected])]
            self._remove([("HDEL", unacked, *moved), ("ZREM", index, *moved)] if moved else [])
            progress(len(chunk))
        for queue in queues:
            for key in self._list_keys(queue):
                self._move_list(key, queue, progress)

    def _move_list(self, key: str, queue: str, progress: Callable[[int], object]) -> None:
        """Move the messages of one Redis list, oldest first, and step over those that stay in it."""
        skipped = 0
        while messages := self._broker.read([("LRANGE", key, -skipped - _CHUNK_SIZE, -skipped - 1)])[0][::-1]:
            moved = self._push(key, [(raw, queue) for raw in messages])
            self._remove([("LREM", key, -1, messages[position]) for position in moved])
            skipped += len(messages) - len(moved) * (not self._dry_run)
            progress(len(messages))

    def _push(self, key: str, messages: Sequence[tuple[bytes, str | None]]) -> list[int]:
        """Push messages in one step, and return the positions of those that were accepted.

        This bypasses the push buffer and any `push_deferrer`, since the jobs must be in Redis before the caller removes
        the messages.
        """
        client, moved, counts = internals(self._app).client, [], Counter[str]()
        block = client.together()
        block.__enter__()
        try:
            for position, (raw, queue) in enumerate(messages):
                headers: dict[str, Any] = {}
                try:
                    counts[self._push_message(raw, queue, headers)] += 1
                    moved.append(position)
                except StoreError:
                    raise
                except (
                    Unreadable,
                    RobinError,
                    ValueError,
                    TypeError,
                    LookupError,
                    AttributeError,
                    RecursionError,
                ) as error:
                    reason = (
                        message_of(error, 300)
                        if isinstance(error, Unreadable | RobinError)
                        else "It is not a Celery task's message."
                    )
                    self.report.left.append(
                        {"key": key, "task": headers.get("task"), "id": headers.get("id"), "why": reason}
                    )
        finally:
            block.close()
        for request in () if self._dry_run else block.requests.values():
            request.send()
        self.report.moved += counts
        return moved

    def _push_message(self, raw: bytes, queue: str | None, headers: dict[str, Any]) -> str:
        """Convert one message to a job, push it, and return its queue.

        `queue` is None for an unacknowledged message. `headers` is filled in as early as possible, so that the caller
        can name the task if this raises.
        """
        message = json.loads(raw) if queue else json.loads(raw)[0]
        properties, queue = message["properties"], queue or _queue_of_unacked(raw)
        headers |= message["headers"] or {}
        if message["content-type"] != "application/json" or headers.get("compression"):
            raise Unreadable(
                f"It is {headers.get('compression') or message['content-type']}, and only plain JSON is read."
            )
        if "task" not in headers:
            raise Unreadable("It is not a task in Celery's protocol 2.")
        args, kwargs, embedded = codec.loads(
            base64.b64decode(message["body"]) if properties.get("body_encoding") == "base64" else message["body"]
        )
        codec.decode([args, kwargs])
        chain_steps = list(reversed(embedded.get("chain") or ()))
        if (
            embedded.get("chord")
            or any(step.get("options", {}).get("chord") for step in chain_steps)
            or headers["task"].startswith("celery.")
        ):
            raise Unreadable("It is part of a chord, or Celery's own. Let a Celery worker finish it.")
        followers = {"link": embedded.get("callbacks"), "link_error": embedded.get("errbacks"), "chain": chain_steps}
        for follower in (follower for signatures in followers.values() for follower in signatures or ()):
            list(leaves(signature(follower)))
        hard_limit, soft_limit = headers.get("timelimit") or (None, None)
        call_options = {
            "queue": queue,
            "priority": properties.get("priority"),
            "time_limit": hard_limit,
            "soft_time_limit": soft_limit,
        }
        call_options |= {name: headers.get(name) for name in ("eta", "expires")}
        fields = {
            **sending.celery_fields(call_options),
            **followers,
            **{name: headers.get(name) for name in ("retries", "root_id", "parent_id", "group")},
        }
        fields["headers"] = {name: headers[name] for name in headers.keys() - _STANDARD_HEADERS.split()}
        # The job is unique, so that a second import does not repeat it if this one stops before removing the message.
        identity = [headers["id"], properties.get("delivery_tag")]
        unique = {"unique_for": _DEDUPLICATION_SECONDS, "unique_args": lambda *_, **__: identity}
        options = {
            **routing.to_push_options(call_options),
            **unique,
            **({"keep_result": None} if headers.get("ignore_result") else {}),
        }
        with (client := internals(self._app).client).placer.by_jid_alone():
            sending.push(client, str(headers["task"]), list(args), dict(kwargs), str(headers["id"]), options, fields)
        return str(queue)

    def _remove(self, commands: Sequence[Any]) -> None:
        """Run the commands that remove messages from the broker, unless this is a dry run."""
        if commands and not self._dry_run:
            connection = self._broker.connect()
            try:
                list(map(connection.checked, connection.pipeline(commands)))
            finally:
                connection.close()

    def _list_keys(self, queue: str) -> list[str]:
        """Return the keys of a queue's Redis lists. Celery has one list for each priority."""
        return [f"{self._prefix}{queue}{f'{self._separator}{priority}' * bool(priority)}" for priority in range(10)]

    def _binding_keys(self) -> Iterator[bytes]:
        """Yield the keys of the sets in which Celery records its queues."""
        pattern, cursor = "".join(f"\\{letter}" for letter in self._prefix) + "_kombu.binding.*", None
        while cursor != b"0":
            cursor, keys = self._broker.read([("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 5000)])[0]
            yield from keys


def _queue_of_unacked(raw: bytes) -> str | None:
    """Return the queue that an unacknowledged message came from, or None if the entry can't be read."""
    try:
        return str(json.loads(raw)[2])
    except (ValueError, LookupError, TypeError):
        return None
