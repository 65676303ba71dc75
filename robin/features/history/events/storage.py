"""Each job's stream of events in Redis. `lua/include/event_streams.lua` describes its layout."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from robin.features.history.events.redis_keys import EventKey
from robin.model.operation import Operation
from robin.store.redis.connection import Command, Connection
from robin.store.store import Argument, Invocation, Store

EMITTED_AT = "emitted_at"
"""The payload field of a job that has emitted. Later runs, and Redis's hooks, know by it that there is a stream."""

_CHUNKS_PER_PAGE = 100

SendCommands: TypeAlias = Callable[[Sequence[Command]], list[Any]]


class NewChunk(NamedTuple):
    """Consecutive events of one run. `before` is how many the run had emitted before them."""

    before: int
    size: int
    format: str
    data: bytes


class Append(NamedTuple):
    """What one run has to add to its job's stream. Of its `emitted` events, those in no chunk are lost."""

    jid: str
    identity: str
    inflight_id: bytes
    is_first: bool
    notice: str
    keep_for: float
    max_bytes: int
    emitted: int
    chunks: Sequence[NewChunk]


class StreamState(NamedTuple):
    last_id: int
    ended: bool


class StoredChunk(NamedTuple):
    first_id: int
    format: str
    data: bytes


class EventPage(NamedTuple):
    """The chunks that follow an id. If it `is_last`, there were no more, and `state` was read before them."""

    state: StreamState
    chunks: Sequence[StoredChunk] = ()
    is_last: bool = True


NO_STREAM = StreamState(0, ended=False)


def append(store: Store, connection: Connection, appends: Sequence[Append]) -> None:
    """Add events to several streams in one round trip. This is harmless to repeat."""
    invocations = [
        Invocation("events_append", [(each.identity, each.inflight_id, each.jid, int(each.is_first), *_args(each))])
        for each in appends
    ]
    store.run_all(connection, invocations)


def append_operation(last: Append, *, ended: bool) -> Operation:
    """Add a run's last events in the step that records its outcome. `ended` says that the job will not run again."""
    return Operation("events.append", last.jid, _args(last, ended=ended))


def _args(each: Append, *, ended: bool = False) -> tuple[Argument, ...]:
    run_id = b"%b %b" % (each.identity.encode(), each.inflight_id)
    chunks: list[Any] = [*chain.from_iterable(each.chunks)]
    return (run_id, each.notice, each.keep_for, each.max_bytes, int(ended), each.emitted, *chunks)


def state_key(store: Store, jid: str) -> bytes:
    """The key that changes whenever the stream does."""
    return store.keys.of(EventKey.event_state) + jid.encode()


def read_states(store: Store, send: SendCommands, jids: Sequence[str]) -> list[StreamState]:
    hashes = map(_as_mapping, send([("HGETALL", state_key(store, jid)) for jid in jids]))
    return [StreamState(int(each.get(b"last", 0)), each.get(b"ended") == b"1") for each in hashes]


def read_pages(store: Store, send: SendCommands, places: Sequence[tuple[str, int, StreamState]]) -> list[EventPage]:
    """For each jid, id and state, read the chunks that end after that id and are counted in that state."""
    prefix = store.keys.of(EventKey.event_chunks)
    commands = [
        ("ZRANGEBYSCORE", prefix + jid.encode(), after + 1, state.last_id, "LIMIT", 0, _CHUNKS_PER_PAGE)
        for jid, after, state in places
        if after < state.last_id
    ]
    replies, pages = iter(send(commands) if commands else ()), []
    for _, after, state in places:
        chunks: list[bytes] = next(replies) if after < state.last_id else []
        pages.append(EventPage(state, list(map(_parse_chunk, chunks)), len(chunks) < _CHUNKS_PER_PAGE))
    return pages


def read_totals(store: Store) -> dict[str, int]:
    """How many events have ever been `stored`, and how many were `lost` on their way. Empty if no job has emitted."""
    totals = _as_mapping(store.read([("HGETALL", store.keys.of(EventKey.event_totals))])[0])
    return {name: int(totals.get(name.encode(), 0)) for name in ("stored", "lost") if totals}


def _parse_chunk(stored: bytes) -> StoredChunk:
    first_id, chunk_format, data = stored.split(b" ", 2)
    return StoredChunk(int(first_id), chunk_format.decode(), data)


def _as_mapping(reply: Any) -> Mapping[bytes, bytes]:
    """A hash comes as a map on a connection that has tracking, and otherwise as a list."""
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))
