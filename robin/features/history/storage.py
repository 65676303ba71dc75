"""History's three logs in Redis. `lua/include/history_logs.lua` describes their layout."""

import json
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from robin.config import Config
from robin.features.history.redis_keys import HistoryKey
from robin.store.store import Store


class HistoryLog(StrEnum):
    """Each log has its own limits, so that nothing but a failure pushes a failure out."""

    ENDED = "ended"  # the jobs that ended without failing
    FAILED = "failed"  # the jobs whose last run failed
    ATTEMPTS = "attempts"  # the runs after which a job went on


class LogState(NamedTuple):
    """A log's totals, in the order of STATE in Lua. `position` is that of its newest record."""

    first_block: int = 0
    open_block: int = 0
    last_block: int = 0
    position: int = 0
    records: int = 0
    bytes: int = 0
    open_bytes: int = 0
    open_since: int = 0
    max_jobs: int = 0

    @property
    def jobs(self) -> int:
        """How many ended jobs are shown. Whole blocks are dropped, so the log may hold a few more."""
        return min(self.records, self.max_jobs)


class Block(NamedTuple):
    """Some records. `position` is that of the last, and none at or before `hidden_until` is to be shown."""

    number: int
    position: int
    data: bytes
    hidden_until: int


def limits_of(config: Config) -> str:
    """The limits, as the scripts read them. They are empty if history is off."""
    return f"{config.history_max_jobs} {config.history_keep_for}" if config.history_max_jobs else ""


def configure(store: Store, limits: str) -> None:
    """Have Redis record by these limits what happens with no worker, and drop what is over them."""
    while store.run("history_configure", [limits]):
        continue


def stored_limits(store: Store) -> str:
    """The limits of the server that started last. They are empty if it has history off, or if there has been none."""
    return (store.read([("GET", store.keys.of(HistoryKey.history_limits))])[0] or b"").decode()


def states(store: Store) -> dict[HistoryLog, LogState]:
    texts = store.read([("HGET", store.keys.of(HistoryKey.history) + log.encode(), "state") for log in HistoryLog])
    return {log: LogState(*json.loads(text or "[]")) for log, text in zip(HistoryLog, texts, strict=True)}


def blocks(store: Store, log: HistoryLog, start: int | None = None, fingerprint: bytes = b"") -> Iterator[Block]:
    """Yield the blocks from the newest, or from about the number `start`. A fingerprint picks those that have it."""
    while start != 0 and (reply := store.run("history_read", [log.value, start or "", fingerprint])):
        text, start, *found = reply
        state = LogState(*json.loads(text))
        hidden_until = 0 if log is HistoryLog.ATTEMPTS else state.position - state.jobs
        yield from (Block(number, position, data, hidden_until) for number, position, data in found)


def clear(store: Store) -> None:
    store.run("history_clear")
