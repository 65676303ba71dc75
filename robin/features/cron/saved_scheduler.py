"""The service that pushes the jobs of saved cron entries."""

import math
import time
from collections.abc import Container

import orjson

from robin.errors import ConfigError
from robin.features.cron import saved_storage, ticks
from robin.features.cron.redis_keys import CronKey
from robin.features.cron.saved_storage import DueEntry
from robin.features.cron.schedule import schedule_of
from robin.features.cron.storage import TickClaim
from robin.features.cron.table import CronTable
from robin.features.cron.ticks import FOLLOWER_DELAY, RETRY_DELAY, PushResult, TickPush
from robin.jobs.feature import FeatureService, ServerContext
from robin.model.text import quoted
from robin.store.store import Store

_MIN_ROUND_INTERVAL = 0.01  # however fast entries are being saved
_MAX_LATENESS = 10.0  # longer than a failover takes. Of the ticks that are older, only an entry's latest is pushed
_MAX_RETRY_DELAY = 3600.0


class SavedScheduler(FeatureService):
    """Runs in every process that may become the leader.

    The leader sleeps until the next entry is due, or until one is saved. The others look every `poll_interval`.
    """

    for_leader = True

    def __init__(self, server: ServerContext, table: CronTable, names_in_code: Container[str]) -> None:
        super().__init__("saved-cron", server)
        self._table = table
        self._names_in_code = names_in_code
        self._key_watcher = server.store.watch()

    def wake(self) -> None:
        super().wake()
        self._key_watcher.wake()

    def tick(self) -> float:
        server, started_at = self._server, time.monotonic()
        if not server.is_leader:
            self._key_watcher.close()
            return min(self.push_due(), server.config.poll_interval)
        self._key_watcher.exists_and_watch([server.store.keys.of(CronKey.cron_saved_due)])
        if (wait := self.push_due()) <= 0:
            return 0
        self._key_watcher.changes(min(wait, server.config.poll_interval))
        return started_at + _MIN_ROUND_INTERVAL - time.monotonic()

    def push_due(self) -> float:
        """Push some of the entries that are due, and return the seconds until there is more to do."""
        server = self._server
        delay = 0 if server.is_leader else FOLLOWER_DELAY
        now, read_again_at, entries = saved_storage.read_due(server.store, server.identity, delay)
        started_at = time.monotonic()
        ticks.report(server.hooks, push_saved(self._table, server.store, entries, now, self._names_in_code))
        return math.inf if read_again_at is None else read_again_at - now - (time.monotonic() - started_at)

    def close(self) -> None:
        self._key_watcher.dispose()


def push_saved(
    table: CronTable, store: Store, entries: list[DueEntry], now: float, names_in_code: Container[str]
) -> list[tuple[TickClaim, PushResult]]:
    """Push a tick of each of these due entries, and put off those that fail. Return what came of each."""
    pushes, results = [], list[tuple[TickClaim, PushResult]]()
    for entry in entries:
        try:
            pushes.append(_push_for(table, entry, now, names_in_code))
        except Exception as error:
            results.append((TickClaim(entry.name, entry.tick), error))
    results += zip((push.claim for push in pushes), ticks.push_all(table.client, store, pushes), strict=True)
    if failed := {claim.name for claim, result in results if isinstance(result, BaseException)}:
        saved_storage.postpone(store, [(entry, _retry_time(entry, now)) for entry in entries if entry.name in failed])
    return results


def _push_for(table: CronTable, entry: DueEntry, now: float, names_in_code: Container[str]) -> TickPush:
    if entry.name in names_in_code:
        raise ConfigError(
            f"The saved cron entry {quoted(entry.name)} is not pushed, because the app's code has an entry with that "
            "name. Remove it with: robin cron delete"
        )
    summary = orjson.loads(entry.summary)
    schedule, tick = schedule_of(summary["expression"], summary["tz"]), entry.tick
    if tick < now - _MAX_LATENESS:
        tick = schedule.latest(tick, now) or tick
    return TickPush(
        TickClaim(entry.name, tick, entry.state, schedule.after(tick)), *table.saved_calls.decode(entry.call)
    )


def _retry_time(entry: DueEntry, now: float) -> float:
    """The wait doubles with each failure, so that a broken entry does not fill the log."""
    return now + min(max(RETRY_DELAY, now - entry.tick), _MAX_RETRY_DELAY)
