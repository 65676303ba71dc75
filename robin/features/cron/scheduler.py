"""The leader's duty of pushing the jobs of cron entries."""

import logging
import math
import time

from robin import events
from robin.errors import RedisUnavailable, ReplyLost
from robin.features.cron import storage
from robin.features.cron.table import Planned, Table
from robin.logs import log
from robin.model.text import quoted
from robin.worker.services.election import Election
from robin.worker.services.service import Service
from robin.worker.state import ServerState

BACKUP_AFTER = 2
"""The others claim a tick that the leader has left for this long: it may be dead, or run an app without the entry."""

_AFTER_FAILURE = 5.0
_LONGEST_SLEEP = 60.0  # in case Redis's clock is changed, or its data lost


class CronScheduler(Service):
    def __init__(self, state: ServerState, election: Election, table: Table) -> None:
        super().__init__("cron", state)
        self.entries = table.on(state.store)
        self._election = election
        self._table = table
        self._watching_since: float | None = None
        self._lag = 0
        self._new = True
        self._next: dict[str, tuple[float, int]] = {}  # a moment, and the first tick after it

    def tick(self) -> float:
        if not (entries := list(self.entries.values())):
            return math.inf
        watching, self._watching_since = self._watching_since, None  # a failure leaves it so
        now, states = storage.announce(self._state.store, [each.described for each in entries], first=self._new)
        self._new = False
        began, lag, watching = time.monotonic(), 0 if self._election.leading else BACKUP_AFTER, watching or now
        # The ticks that it was leaving to the last leader were not missed, so a new leader pushes each of them.
        moments = [now - behind for behind in range(max(lag, self._lag), lag - 1, -1) if now - behind >= watching]
        due = watching
        for until in moments:
            due = min(self._tend(entry, after, until) for entry, after in zip(entries, states, strict=True))
        self._watching_since, self._lag = watching, lag
        return min(due + lag - now - (time.monotonic() - began), _LONGEST_SLEEP)

    def run_now(self, name: str) -> None:
        if (entry := self.entries.get(name)) is None:
            log(logging.WARNING, f"Ignored a remote command to run the unknown cron entry {quoted(name)}.")
        else:
            self._state.hooks.guard("cron", self._table.fire, entry, None, self._state.store)

    def close(self) -> None:
        """It holds no connection of its own."""

    def _tend(self, entry: Planned, after: float | None, until: float) -> float:
        """Push the entry's latest tick if it is unclaimed, and return when to look again."""
        name = entry.described.name
        if after is not None and self._following(entry, after) <= until:
            tick = entry.schedule.latest(after, until)
            try:
                handle = self._table.fire(entry, tick, self._state.store)
            except (RedisUnavailable, ReplyLost):
                raise
            except BaseException as error:
                self._state.hooks.report(error, "cron", entry=name)
                return min(until + _AFTER_FAILURE, self._following(entry, until))
            if handle and handle.pushed:
                log(logging.INFO, f"Pushed the cron entry {quoted(name)}: jid={handle.jid}")
                self._state.hooks.emit(events.CRON_ENQUEUED, entry=name, tick=tick, jid=handle.jid)
        return self._following(entry, until)

    def _following(self, entry: Planned, moment: float) -> int:
        """Each round asks about every entry, and croniter takes a while over each."""
        asked, tick = self._next.get(entry.described.name, (0.0, 0))
        if not asked <= moment < tick:
            asked, tick = self._next[entry.described.name] = moment, entry.schedule.after(moment)
        return tick
