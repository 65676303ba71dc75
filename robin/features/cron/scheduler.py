"""The leader's duty of pushing the jobs of cron entries."""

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

BACKUP_AFTER = 2
"""The others claim a tick that the leader has left for this long: it may be dead, or run an app without the entry."""

_AFTER_FAILURE = 5.0
_LONGEST_SLEEP = 60.0  # in case Redis's clock is changed, or its data lost


class CronScheduler(FeatureService):
    """Runs in every process that stands for leader. Redis lets only one of them claim each tick."""

    for_leader = True

    def __init__(self, server: ServerContext, table: CronTable) -> None:
        super().__init__("cron", server)
        self.entries = table.on(server.store)
        self._table = table
        self._watching_since: float | None = None
        self._lag = 0
        self._new = True
        self._next: dict[str, tuple[float, int]] = {}  # a moment, and the first tick after it

    def tick(self) -> float:
        if not (entries := list(self.entries.values())):
            return math.inf
        watching, self._watching_since = self._watching_since, None  # a failure leaves it so
        now, states = storage.announce(self._server.store, [each.summary for each in entries], first=self._new)
        self._new = False
        began, lag, watching = time.monotonic(), 0 if self._server.is_leader else BACKUP_AFTER, watching or now
        # The ticks that it was leaving to the last leader were not missed, so a new leader pushes each of them.
        moments = [now - behind for behind in range(max(lag, self._lag), lag - 1, -1) if now - behind >= watching]
        due = watching
        for until in moments:
            due = min(self._tend(entry, after, until) for entry, after in zip(entries, states, strict=True))
        self._watching_since, self._lag = watching, lag
        return min(due + lag - now - (time.monotonic() - began), _LONGEST_SLEEP)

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

    def _tend(self, entry: CheckedEntry, after: float | None, until: float) -> float:
        """Push the entry's latest tick if it is unclaimed, and return when to look again."""
        name = entry.summary.name
        if after is not None and self._following(entry, after) <= until:
            tick = entry.schedule.latest(after, until)
            try:
                handle = self._table.fire(entry, tick, self._server.store)
            except (RedisUnavailable, ReplyLost):
                raise
            except BaseException as error:
                self._server.hooks.report(error, "cron", entry=name)
                return min(until + _AFTER_FAILURE, self._following(entry, until))
            if handle and handle.pushed:
                log(logging.INFO, f"Pushed the cron entry {quoted(name)}: jid={handle.jid}")
                self._server.hooks.emit(events.CRON_ENQUEUED, entry=name, tick=tick, jid=handle.jid)
        return self._following(entry, until)

    def _following(self, entry: CheckedEntry, moment: float) -> int:
        """Each round asks about every entry, and croniter takes a while over each."""
        asked, tick = self._next.get(entry.summary.name, (0.0, 0))
        if not asked <= moment < tick:
            asked, tick = self._next[entry.summary.name] = moment, entry.schedule.after(moment)
        return tick
