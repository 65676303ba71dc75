"""The data API's part of an app."""

from collections.abc import Mapping
from types import EllipsisType

from robin.config import Config
from robin.config.settings import check_setting
from robin.data import locating, processes, sets, stats
from robin.data.context import DataContext
from robin.data.entries import Entry
from robin.data.metrics import Deploys, Metrics
from robin.data.processes import Process, Work
from robin.data.profiles import Profiles
from robin.data.queues import Queues
from robin.data.sets import JobSet
from robin.data.stats import Stats
from robin.model import validators
from robin.model.result import Status
from robin.model.validators import Duration


class ReadsData:
    config: Config
    _source: DataContext
    _dead_sets: dict[str, dict[str, object]]

    def stats(self) -> Stats:
        """The totals, and each queue's size and latency."""
        return stats.read(self._source.current().store())

    @property
    def queues(self) -> Queues:
        return Queues(self._source.current())

    @property
    def scheduled(self) -> JobSet:
        return JobSet(self._source.current(), Status.SCHEDULED)

    @property
    def retries(self) -> JobSet:
        return JobSet(self._source.current(), Status.RETRYING)

    @property
    def dead(self) -> JobSet:
        return JobSet(self._source.current(), Status.DEAD)

    @property
    def dead_sets(self) -> Mapping[str, JobSet]:
        """The named dead sets that servers have declared or jobs have died into."""
        return sets.dead_sets(self._source.current())

    def dead_set(
        self, name: str, *, max_jobs: int | EllipsisType | None = ..., keep_for: Duration | EllipsisType = ...
    ) -> JobSet:
        """The dead set of the jobs that have `dead=name`. Limits that are given here are its own from now on."""
        name = validators.word("A dead set's name", name)
        for option, value in (("max_jobs", max_jobs), ("keep_for", keep_for)):
            if value is not ...:
                self._dead_sets.setdefault(name, {})[option] = check_setting(f"dead_{option}", value, option)
        return JobSet(self._source.current(), Status.DEAD, name)

    @property
    def processes(self) -> list[Process]:
        """The servers that have a heartbeat."""
        return processes.processes(self._source.current().store())

    @property
    def running(self) -> list[Work]:
        """The jobs that were running at each server's last heartbeat."""
        return processes.running(self._source.current())

    @property
    def metrics(self) -> Metrics:
        return Metrics(self._source.current().store(), self.deploys)

    @property
    def deploys(self) -> Deploys:
        return Deploys(self._source.current().store(), self.config.metrics_retention_days)

    @property
    def profiles(self) -> Profiles:
        return Profiles(self._source.current().store())

    def locate(self, jid: str) -> Entry | None:
        """Search every place for a job. The entry's `status` says where it is."""
        return locating.locate(self._source.current(), jid)
