"""A function for each script of groups. `lua/include/group_state.lua` describes what is stored for each key."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Literal, NamedTuple, TypedDict, cast

import orjson

from robin.features.groups.redis_keys import GroupsKey
from robin.store.listing import JobContainer
from robin.store.store import Store

RELEASE, FORGET_START, PAUSE = "groups.release", "groups.forget_start", "groups.pause"
"""The names of the operations in `lua/hooks.lua`. An operation's key is the group's name."""

FOR_EVER = -1
_KEYS_PER_CALL = 500


class KeyState(TypedDict, total=False):
    slots: dict[str, str]
    lists: dict[str, int]
    paused_until: float
    concurrency: int
    rate: int
    period: float
    retrying: str
    retry_at: float
    expires_at: float
    dead_job: str


class KeyReading(NamedTuple):
    """A key's state at the time `now`, by Redis's clock. Times are in epoch seconds."""

    key: str
    state: KeyState
    now: float
    oldest_ready_at: float | None
    wake_at: float | None


class Change(NamedTuple):
    """`lua/group_change.lua` describes the actions."""

    key: str
    action: Literal["pause", "resume", "concurrency", "rate", "lost", "died", "settle"]
    first: str | float = ""
    second: str | float = ""


def placement_key(group: object, key: object) -> str:
    """What chooses the partition of a group's key."""
    return f"group:{group} {key}"


def partition_of(store: Store, group: str, key: str) -> Store:
    return store.partitions.for_key(placement_key(group, key)) if store.is_partitioned else store


def declare(store: Store, rules: Mapping[str, str]) -> None:
    """Store a server's rules, by group. Where they have changed, admit what the keys now have room for."""
    for group in map(bytes.decode, store.run("group_declare", [*chain.from_iterable(rules.items())])):
        change(store, group, rules[group], (Change(key, "settle") for key, _ in scan_keys(store, group)))


def change(store: Store, group: str, rules: str, changes: Iterable[Change]) -> int:
    """Change keys, and return how many slots were freed because their jobs were lost."""
    lost, rest = 0, iter(changes)
    while some := list(islice(rest, _KEYS_PER_CALL)):
        lost += store.run("group_change", [group, rules, *chain.from_iterable(some)])
    return lost


def read_rules(store: Store) -> dict[str, str]:
    """The rules of each group that Redis knows."""
    return {name: rules.decode() for name, rules in _read_hash(store, GroupsKey.groups).items()}


def read_waiting_counts(store: Store) -> dict[tuple[str, str], int]:
    """How many jobs wait, by group and queue."""
    counts = _read_hash(store, GroupsKey.group_counts)
    return {field.partition(" ")[::2]: int(count) for field, count in counts.items()}


def count_keys(store: Store, group: str) -> int:
    """How many of a group's keys have jobs, a pause, a block or limits of their own."""
    return int(store.read([("ZCARD", store.keys.of(GroupsKey.group_backlogs) + group.encode())])[0])


def keys_by_backlog(store: Store, group: str, offset: int, limit: int | None) -> list[str]:
    """A page of those keys, with the most waiting jobs first, and equals in the order of their text."""
    if limit == 0:
        return []
    backlogs = store.keys.of(GroupsKey.group_backlogs) + group.encode()
    return [key.decode() for key in store.read([("ZRANGE", backlogs, offset, offset + limit - 1 if limit else -1)])[0]]


def ranking(store: Store, group: str, limit: int | None) -> list[tuple[float, bytes]]:
    """The first of those keys, each after minus the number of its waiting jobs."""
    backlogs = store.keys.of(GroupsKey.group_backlogs) + group.encode()
    (flat,) = store.read([("ZRANGE", backlogs, 0, limit - 1 if limit else -1, "WITHSCORES")])
    return list(zip(map(float, flat[1::2]), flat[::2], strict=True))


def backlogs(store: Store, group: str) -> Iterator[tuple[str, int]]:
    """Each key that has waiting jobs, with their number, from the most. It reads a page at a time."""
    ranking, start, size = store.keys.of(GroupsKey.group_backlogs) + group.encode(), 0, 32
    while flat := store.read([("ZRANGE", ranking, start, start + size - 1, "WITHSCORES")])[0]:
        for key, score in zip(flat[::2], flat[1::2], strict=True):
            if not float(score):
                return
            yield key.decode(), -int(float(score))
        start, size = start + size, min(4 * size, 4 * _KEYS_PER_CALL)


def scan_step(store: Store, group: str, cursor: int, count: int) -> tuple[int, dict[str, KeyState]]:
    """About `count` of a group's keys with their states, and the cursor of the next ones, which is 0 at the end."""
    states = store.keys.of(GroupsKey.group_keys) + group.encode()
    following, flat = store.read([("HSCAN", states, cursor, "COUNT", count)])[0]
    return int(following), {key.decode(): _decode_state(text) for key, text in zip(flat[::2], flat[1::2], strict=True)}


def read_keys(store: Store, group: str, keys: Sequence[str]) -> Iterator[KeyReading]:
    """Read some keys. One that Redis does not know has an empty state."""
    for start in range(0, len(keys), _KEYS_PER_CALL):
        some = keys[start : start + _KEYS_PER_CALL]
        now, *replies = store.run("group_read", [group, *some])
        for key, (text, oldest_ms, wake_at) in zip(some, replies, strict=True):
            yield KeyReading(
                key, _decode_state(text), float(now), int(oldest_ms) / 1000 or None, float(wake_at or 0) or None
            )


def scan_keys(store: Store, group: str) -> Iterator[tuple[str, KeyState]]:
    """Each of a group's keys with its state, once, a page at a time."""
    states, cursor, seen = store.keys.of(GroupsKey.group_keys) + group.encode(), None, set[bytes]()
    while cursor != b"0":
        cursor, flat = store.read([("HSCAN", states, cursor or 0, "COUNT", _KEYS_PER_CALL)])[0]
        for key, text in zip(flat[::2], flat[1::2], strict=True):
            if key not in seen:
                seen.add(key)
                yield key.decode(), _decode_state(text)


def waiting_lists(store: Store, group: str, key: str, state: KeyState) -> list[JobContainer]:
    """A key's waiting lists, with the highest priority first."""
    prefix = store.keys.of(GroupsKey.group_waiting)
    names = sorted(state.get("lists", ()), key=lambda name: -int(name.partition(":")[0].lstrip("s*") or 0))
    return [JobContainer(prefix + f"{group}:{name} {key}".encode(), "lane") for name in names]


def waiting_lists_of_group(store: Store, group: str) -> Iterator[JobContainer]:
    """The waiting lists of all of a group's keys."""
    for key, state in scan_keys(store, group):
        yield from waiting_lists(store, group, key, state)


class Patrol(NamedTuple):
    must_search: bool
    more_keys_are_due: bool


def patrol(store: Store, next_search_in: float, *, postpone: bool = False) -> Patrol:
    """Wake the keys that are due, and claim the search for lost slots if it is due."""
    return Patrol(*map(bool, store.run("group_patrol", [next_search_in, int(postpone)])))


def forget_unused(store: Store, declared: Iterable[str]) -> bool:
    """Forget the groups that have no keys and are not declared. Returns whether any group is left."""
    return bool(store.run("group_forget", list(declared)))


def _decode_state(text: bytes) -> KeyState:
    """Empty tables are left out, because Lua may have encoded them as lists."""
    if text[:1].isalnum():  # the short form
        jid, since, length = text.decode().split()
        return {"slots": {jid: since}, "lists": {"*": int(length)} if int(length) else {}}
    return cast(KeyState, {name: value for name, value in orjson.loads(text or b"{}").items() if value})


def _read_hash(store: Store, key: GroupsKey) -> dict[str, bytes]:
    reply = store.read([("HGETALL", store.keys.of(key))])[0]
    pairs = reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True)
    return {field.decode(): value for field, value in pairs}
