"""Pushing any number of jobs in constant memory."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from robin.errors import ArgumentError, ReplyLost
from robin.jobs.arguments import encode
from robin.jobs.call import Call
from robin.jobs.client import Client, Groups, Route
from robin.jobs.definition import Definition
from robin.jobs.handle import BulkResult
from robin.jobs.options import merged
from robin.text import quoted

CHUNK_JOBS = 1000
CHUNK_BYTES = 2**20
_GOLDEN = 0.6180339887498949  # its multiples, modulo 1, are spread evenly however many there are


class Bulk:
    """One `perform_bulk`. If it fails, every item before the one that failed is pushed, and the error says so."""

    def __init__(
        self, client: Client, definition: Definition, overrides: Mapping[str, Any], spread: float, keep_jids: bool
    ) -> None:
        self._client = client
        self._definition = definition
        self._overrides = overrides
        self._route = client.route(definition, overrides)
        self._spread = spread
        self._jids: list[str] | None = [] if keep_jids else None
        self._pushed = 0

    def push(self, items: Iterable[Any]) -> BulkResult:
        if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
            raise self._misuse(f"was given a {type(items).__name__}")
        try:
            for groups, count in self._chunks(items):
                self._client.send(groups)
                self._pushed += count
        except BaseException as error:
            doubt = f", and perhaps up to {CHUNK_JOBS:,} more" if isinstance(error, ReplyLost) else ""
            error.add_note(f"perform_bulk pushed the first {self._pushed:,} items{doubt}, and stopped.")
            raise
        return BulkResult(self._pushed, 0, self._jids)

    def _chunks(self, items: Iterable[Any]) -> Iterator[tuple[Groups, int]]:
        total = len(items) if self._spread and isinstance(items, Sized) else 0
        config, spread, jids, usual = self._client.config, self._spread, self._jids, self._route
        groups: Groups = []
        last_route = None
        count = size = group_start = 0
        random = ""
        try:
            for item in items:
                if type(item) is list or type(item) is tuple:
                    route, args, kwargs = usual, item, None
                else:
                    route, args, kwargs = self._unpack(item)
                if not count:
                    random = os.urandom(12 * CHUNK_JOBS).hex()
                jid = random[24 * count : 24 * count + 24]
                body = encode(route.payload(jid, args, kwargs), config)
                if spread or route is not last_route:
                    index = self._pushed + count
                    groups += (route.queue, route.when(spread * (index / total if total else index * _GOLDEN % 1)), 0)
                    last_route, group_start = route, len(groups)
                groups.append(body)
                groups[group_start - 1] = len(groups) - group_start
                if jids is not None:
                    jids.append(jid)
                count += 1
                size += len(body)
                if count == CHUNK_JOBS or size >= CHUNK_BYTES:
                    yield groups, count
                    groups, last_route, count, size = [], None, 0, 0
        except Exception:
            yield groups, count
            raise
        yield groups, count

    def _unpack(self, item: object) -> tuple[Route, Any, Mapping[str, Any] | None]:
        if isinstance(item, list | tuple):
            return self._route, list(item), None
        if not isinstance(item, Call):
            raise self._misuse(f"was given an item of type {type(item).__name__}")
        if item.definition is not self._definition:
            raise self._misuse(f"was given a call of {quoted(item.name)}")
        if not item.options:
            return self._route, item.args, item.kwargs
        return self._client.route(self._definition, merged(self._overrides, item.options)), item.args, item.kwargs

    def _misuse(self, problem: str) -> ArgumentError:
        return ArgumentError(
            f"Job {quoted(self._definition.name)}: perform_bulk {problem}. It takes an iterable in which each item is "
            "a list of arguments, as in ([n] for n in ids), or comes from this job's prepare()."
        )
