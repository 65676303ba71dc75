"""Pushing any number of jobs in constant memory."""

import os
from asyncio import CancelledError
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any

from robin.client.client import Client
from robin.client.handle import BulkResult
from robin.client.prepared import Call
from robin.client.request import Groups, PushRequest
from robin.client.template import PushTemplate
from robin.errors import ArgumentError, ReplyLost
from robin.features.batches.storage import join_operation
from robin.jobs.definition import Definition
from robin.jobs.options import merged
from robin.jobs.serialization import encode
from robin.model.payload import Payload
from robin.model.text import quoted
from robin.system.threads import off_loop

CHUNK_JOBS = 1000
CHUNK_BYTES = 2**20
_GOLDEN = 0.6180339887498949  # its multiples, modulo 1, are spread evenly however many there are


def spread_share(index: int, total: int = 0) -> float:
    """How far through an interval item `index` belongs, of `total` or of an unknown number."""
    return index / total if total else index * _GOLDEN % 1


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
        self._result = BulkResult(0, 0, [] if keep_jids else None)
        self._total = 0

    def push(self, items: Iterable[Any]) -> BulkResult:
        with self._pushing(items, Iterable):
            self._send(items)
        return self._result

    async def push_async(self, items: Iterable[Any] | AsyncIterable[Any]) -> BulkResult:
        """The items are drawn on the caller's loop, and encoded and sent off it."""
        with self._pushing(items, Iterable | AsyncIterable):
            async for some in _in_lists(items):
                await off_loop(partial(self._send, some))
        return self._result

    @property
    def _handled(self) -> int:
        return self._result.pushed + self._result.skipped

    @contextmanager
    def _pushing(self, items: object, wanted: Any) -> Iterator[None]:
        if isinstance(items, str | bytes | Mapping) or not isinstance(items, wanted):
            raise self._misuse(f"was given a {type(items).__name__}")
        self._total = len(items) if self._spread and isinstance(items, Sized) else 0
        try:
            yield
        except BaseException as error:
            doubt = f", and perhaps up to {CHUNK_JOBS:,} more" if isinstance(error, ReplyLost | CancelledError) else ""
            error.add_note(f"perform_bulk pushed the first {self._handled:,} items{doubt}, and stopped.")
            raise

    def _send(self, items: Iterable[Any]) -> None:
        result = self._result
        store = self._client.store_for(self._route)
        bid = self._client.bid_for(store)
        for groups, count, unique, members in self._chunks(items, bid):
            groups += [join_operation(bid, members)] if members else []
            self._client.send(PushRequest(store, groups, [partial(self._receive, unique)] if unique else [], bool(bid)))
            result.pushed += count

    def _receive(self, unique: list[str], duplicates: Mapping[str, str]) -> None:
        result, held = self._result, duplicates.keys() & unique
        result.pushed -= len(held)
        result.skipped += len(held)
        if held and result.jids is not None:
            start = len(result.jids)
            while held:  # they are near the end, of a list that may be long
                start -= 1
                held.discard(result.jids[start])
            result.jids[start:] = [jid for jid in result.jids[start:] if jid not in duplicates]

    def _chunks(self, items: Iterable[Any], bid: str) -> Iterator[tuple[Groups, int, list[str], list[str]]]:
        """Each round trip's groups, its number of jobs, the jids that may be duplicates, and those to join to `bid`."""
        total, intercepted = self._total, bool(self._client.client_middleware.layers)
        config, spread, jids, usual = self._client.config, self._spread, self._result.jids, self._route
        groups: Groups = []
        unique: list[str] = []
        members: list[str] = []
        last_route = None
        bodies: list[bytes] = []
        count = size = used = 0
        random, fitting = "", -1
        try:
            for item in items:
                if used == len(random):
                    random, used = os.urandom(12 * 200).hex(), 0
                jid = random[used : (used := used + 24)]
                if (type(item) is list or type(item) is tuple) and len(item) == fitting:
                    # This many arguments are known to fit, which saves three calls: a fifth of an item's cost.
                    route, payload = usual, usual.template.copy()
                    payload["args"], payload["jid"] = item, jid
                else:
                    route, args, kwargs = self._unpack(item)
                    payload = route.payload(jid, args, kwargs, config)
                    if route is usual and not (kwargs or route.validator):
                        fitting = len(args)
                if bid:
                    payload["bid"] = bid
                if not (intercepted or route.terms):
                    body = encode(payload, config)
                elif passed := self._intercept(route, payload):
                    route, body = passed
                    unique += [payload["jid"]] if "unique_for" in route.terms else []
                else:
                    self._result.skipped += 1
                    continue
                if spread or route is not last_route:
                    last_route, bodies = route, []
                    groups.append(route.group(bodies, spread * spread_share(self._handled + count, total)))
                bodies.append(body)
                if bid and not route.terms and "bid" in payload:
                    members.append(payload["jid"])
                if jids is not None:
                    jids.append(payload["jid"])
                count += 1
                size += len(body)
                if count == CHUNK_JOBS or size >= CHUNK_BYTES:
                    yield groups, count, unique, members
                    groups, unique, members, last_route, count, size = [], [], [], None, 0, 0
        except Exception:
            yield groups, count, unique, members
            raise
        yield groups, count, unique, members

    def _intercept(self, route: PushTemplate, payload: Payload) -> tuple[PushTemplate, bytes] | None:
        passed = []
        self._client.intercept(
            route, payload, lambda final: passed.append((final, self._client.encode(final, payload)))
        )
        return passed[0] if passed else None

    def _unpack(self, item: object) -> tuple[PushTemplate, Any, Mapping[str, Any] | None]:
        if isinstance(item, list | tuple):
            return self._route, list(item), None
        if not isinstance(item, Call):
            raise self._misuse(f"was given an item of type {type(item).__name__}")
        if item.definition is not self._definition:
            raise self._misuse(f"was given a call of {quoted(item.name)}")
        if item.options.get("shard", self._route.shard) != self._route.shard:
            raise ArgumentError("One perform_bulk goes to one shard. Use job.set(shard=shard).perform_bulk(...).")
        if not item.options:
            return self._route, item.args, item.kwargs
        return self._client.route(self._definition, merged(self._overrides, item.options)), item.args, item.kwargs

    def _misuse(self, problem: str) -> ArgumentError:
        return ArgumentError(
            f"Job {quoted(self._definition.name)}: perform_bulk {problem}. It takes an iterable in which each item is "
            "a list of arguments, as in ([n] for n in ids), or comes from this job's prepare()."
        )


async def _in_lists(items: Iterable[Any] | AsyncIterable[Any]) -> AsyncIterator[list[Any]]:
    some = []
    try:
        async for item in items if isinstance(items, AsyncIterable) else _as_async(items):
            some.append(item)
            if len(some) == CHUNK_JOBS:
                yield some
                some = []
    except Exception:
        yield some
        raise
    yield some


async def _as_async(items: Iterable[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item
