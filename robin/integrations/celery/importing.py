"""`robin celery import`: moves messages from a Celery broker on Redis. Each is pushed before it is removed."""

import base64
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from robin.app import Robin
from robin.errors import RobinError, StoreError
from robin.integrations.celery import codec, routing, sending
from robin.integrations.celery.canvas import leaves, signature
from robin.model.text import message_of
from robin.store.store import Store

_SEPARATOR = "\x06\x16"
_CHUNK_SIZE = 200
_DEDUPLICATION_SECONDS = 7 * 86_400
_STANDARD_HEADERS = (
    "lang task id shadow eta expires group group_index retries timelimit root_id parent_id argsrepr kwargsrepr origin "
    "ignore_result replaced_task_nesting stamped_headers stamps redelivered"
)


@dataclass(slots=True)
class ImportReport:
    moved: Counter[str] = field(default_factory=Counter)
    """By queue."""
    left: list[dict[str, Any]] = field(default_factory=list)


class Unreadable(Exception):
    pass


class MessageImporter:
    """`prefix` and `separator` are the broker's `global_keyprefix` and `sep`."""

    def __init__(
        self, app: Robin, broker: Store, *, dry_run: bool, prefix: str = "", separator: str = _SEPARATOR
    ) -> None:
        self.report = ImportReport()
        self._app = app
        self._broker = broker
        self._dry_run = dry_run
        self._prefix = prefix
        self._separator = separator

    def queues(self) -> list[str]:
        """Those that Celery has declared."""
        bindings = [key for key in self._binding_keys() if not key.endswith((b"pidbox", b"celeryev"))]
        members = (
            member.decode()
            for binding in self._broker.read([("SMEMBERS", key) for key in bindings])
            for member in binding
        )
        return sorted({"celery", *(member.rpartition(self._separator)[2] for member in members)})

    def size(self, queues: Sequence[str]) -> int:
        lists = [("LLEN", key) for queue in queues for key in self._list_keys(queue)]
        return sum(self._broker.read([("HLEN", f"{self._prefix}unacked"), *lists]))

    def run(self, queues: Sequence[str], progress: Callable[[int], object], *, all_unacked: bool) -> None:
        """A worker holds the messages with an ETA too, so they are among the unacknowledged."""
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
        skipped = 0
        while messages := self._broker.read([("LRANGE", key, -skipped - _CHUNK_SIZE, -skipped - 1)])[0][::-1]:
            moved = self._push(key, [(raw, queue) for raw in messages])
            self._remove([("LREM", key, -1, messages[position]) for position in moved])
            skipped += len(messages) - len(moved) * (not self._dry_run)
            progress(len(messages))

    def _push(self, key: str, messages: Sequence[tuple[bytes, str | None]]) -> list[int]:
        """Returns the places of those that Robin now has. It goes round any buffer or deferrer."""
        client, moved, counts = self._app._client, [], Counter[str]()
        held = client.together()
        held.__enter__()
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
            held.close()
        for parcel in () if self._dry_run else held.parcels.values():
            parcel.send()
        self.report.moved += counts
        return moved

    def _push_message(self, raw: bytes, queue: str | None, headers: dict[str, Any]) -> str:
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
        # If this is ended between the push and the removal, the next run finds the job's lock.
        identity = [headers["id"], properties.get("delivery_tag")]
        unique = {"unique_for": _DEDUPLICATION_SECONDS, "unique_args": lambda *_, **__: identity}
        options = {
            **routing.to_push_options(call_options),
            **unique,
            **({"keep_result": None} if headers.get("ignore_result") else {}),
        }
        sending.push(
            self._app._client, str(headers["task"]), list(args), dict(kwargs), str(headers["id"]), options, fields
        )
        return str(queue)

    def _remove(self, commands: Sequence[Any]) -> None:
        if commands and not self._dry_run:
            connection = self._broker.connect()
            try:
                list(map(connection.checked, connection.pipeline(commands)))
            finally:
                connection.close()

    def _list_keys(self, queue: str) -> list[str]:
        return [f"{self._prefix}{queue}{f'{self._separator}{priority}' * bool(priority)}" for priority in range(10)]

    def _binding_keys(self) -> Iterator[bytes]:
        pattern, cursor = "".join(f"\\{letter}" for letter in self._prefix) + "_kombu.binding.*", None
        while cursor != b"0":
            cursor, keys = self._broker.read([("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 5000)])[0]
            yield from keys


def _queue_of_unacked(raw: bytes) -> str | None:
    try:
        return str(json.loads(raw)[2])
    except (ValueError, LookupError, TypeError):
        return None
