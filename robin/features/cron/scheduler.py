"""The service that pushes the job of each cron entry when it is due."""

import logging
import math
import time

from robin import events
from robin.errors import RedisUnavailable, ReplyLost
from robin.features.cron import storage
from robin.features.cron.table import CheckedEntry, CronTable
from robin.jobs.feature import FeatureService, ServerContext
from robin.logs import log
from robin.model.text import quoted

_FOLLOWER_DELAY = 2
"""The seconds after which other processes claim a tick. The leader may be dead, or its app may lack the entry."""

_RETRY_DELAY = 5.0
_MAX_SLEEP = 60.0  # in case Redis's clock is changed, or its data lost


class CronScheduler(FeatureService):
    """Runs in every process that may become the leader. Redis lets only one of them claim each tick."""

    for_leader = True

    def __init__(self, server: ServerContext, table: CronTable) -> None:
        super().__init__("cron", server)
        self.entries = table.for_store(server.store)
        self._table = table
        self._running_since: float | None = None
        self._claim_delay = _FOLLOWER_DELAY
        self._first_round = True
        self._next_tick_cache: dict[str, tuple[float, int]] = {}  # by name: a time, and the first tick after it

    def tick(self) -> float:
        if not (entries := list(self.entries.values())):
            return math.inf
        # If this round fails, `_running_since` stays None, and the next round starts afresh.
        running_since, self._running_since = self._running_since, None
        now, watched_since, unclaimed_after = storage.announce(
            self._server.store, [entry.summary for entry in entries], first=self._first_round
        )
        if self._first_round:  # carry on from the servers just before, or short-lived followers would never claim
            running_since, self._first_round = min(watched_since, now), False
        started_at, running_since = time.monotonic(), running_since or now
        claim_delay = 0 if self._server.is_leader else _FOLLOWER_DELAY
        # Normally only an entry's latest due tick is pushed. But a process that has just become the leader has been
        # leaving the last few seconds' ticks to the old one, so it goes through those seconds one by one.
        cutoffs = [
            now - seconds_ago
            for seconds_ago in range(max(claim_delay, self._claim_delay), claim_delay - 1, -1)
            if now - seconds_ago >= running_since
        ]
        next_due = running_since
        for until in cutoffs:
            next_due = min(
                self._push_if_due(entry, after, until) for entry, after in zip(entries, unclaimed_after, strict=True)
            )
        self._running_since, self._claim_delay = running_since, claim_delay
        return min(next_due + claim_delay - now - (time.monotonic() - started_at), _MAX_SLEEP)

    def heartbeat_info(self) -> dict[str, object]:
        return {"cron": [entry.summary.version for entry in self.entries.values()]}

    def handle_command(self, command: str) -> bool:
        verb, _, name = command.partition(" ")
        if verb != "CRON":
            return False
        if (entry := self.entries.get(name)) is None:
            log(logging.WARNING, f"Ignored a remote command to run the unknown cron entry {quoted(name)}.")
        else:
            self._server.hooks.call_safely("cron", self._table.fire, entry, None, self._server.store)
        return True

    def _push_if_due(self, entry: CheckedEntry, after: float | None, until: float) -> float:
        """Push the entry's latest tick between `after` and `until`, if any, and return when to check it again.

        `after` is `None` if the entry is paused.
        """
        name = entry.summary.name
        if after is not None and self._next_tick(entry, after) <= until:
            tick = entry.schedule.latest(after, until)
            try:
                handle = self._table.fire(entry, tick, self._server.store)
            except (RedisUnavailable, ReplyLost):
                raise
            except BaseException as error:
                self._server.hooks.report(error, "cron", entry=name)
                return min(until + _RETRY_DELAY, self._next_tick(entry, until))
            if handle and handle.pushed:
                log(logging.INFO, f"Pushed the cron entry {quoted(name)}: jid={handle.jid}")
                self._server.hooks.emit(events.CRON_ENQUEUED, entry=name, tick=tick, jid=handle.jid)
        return self._next_tick(entry, until)

    def _next_tick(self, entry: CheckedEntry, moment: float) -> int:
        """Return the first tick after `moment`. It is cached, because croniter is slow and every round needs it."""
        computed_for, tick = self._next_tick_cache.get(entry.summary.name, (0.0, 0))
        if not computed_for <= moment < tick:
            computed_for, tick = self._next_tick_cache[entry.summary.name] = moment, entry.schedule.after(moment)
        return tick
