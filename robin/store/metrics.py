"""The metrics in Redis: a hash for each minute, hour and day, with a JSON record for each job name and queue."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import orjson

from robin.store.redis.connection import Connection
from robin.store.store import Store

MINUTE, HOUR, DAY = 60, 3600, 86_400
MINUTES_KEPT = 480
_RECORDS_AT_ONCE = 200
_PERIODS_AT_ONCE = 60


def add(store: Store, connection: Connection, minute: int, records: dict[str, dict[str, float]], days: int) -> None:
    """Add one minute's records, and take each out of `records` as it is sent, so that none can count twice."""
    kept = {MINUTE: MINUTES_KEPT * MINUTE, HOUR: days * DAY, DAY: days * DAY}
    periods = [(f"{step}:{minute - minute % step}", minute - minute % step + step + kept[step]) for step in kept]
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        parts = [part for name in some for part in (name, orjson.dumps(records.pop(name)))]
        store.scripts.run(connection, "metrics", [*(part for period in periods for part in period), *parts])


def read(store: Store, step: int, count: int, names: Sequence[str]) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """The last `count` periods, each with its start and its records: those named, or all."""
    now = int(float(store.run("time")))
    starts = [now - now % step - back * step for back in reversed(range(count))]
    fields = [name.encode(errors="backslashreplace") for name in names]
    for at in range(0, count, _PERIODS_AT_ONCE):
        some = starts[at : at + _PERIODS_AT_ONCE]
        keys = [store.keys.metrics + b"%d:%d" % (step, start) for start in some]
        replies = store.read([("HMGET", key, *fields) if fields else ("HGETALL", key) for key in keys])
        for start, reply in zip(some, replies, strict=True):
            pairs = zip(fields, reply, strict=True) if fields else zip(reply[::2], reply[1::2], strict=True)
            yield start, {name.decode(): orjson.loads(record) for name, record in pairs if record}


def batch_news(store: Store, connection: Connection) -> Iterator[tuple[str, float, list[str]]]:
    """What has happened to batches since anyone last asked: the event, the batch's age then, and its tags."""
    while news := store.scripts.run(connection, "batch_news"):
        for item in news:
            head, *tags = item.decode().split("\n")
            yield head.split()[0], float(head.split()[1]), tags
