"""What a server does for cron: it checks the entries at boot, pushes their jobs, and forgets removed entries."""

from collections.abc import Sequence

from robin.features.cron import storage
from robin.features.cron.api import servers_by_version
from robin.features.cron.scheduler import CronScheduler
from robin.features.cron.table import CronTable
from robin.jobs.feature import Feature, FeatureService, ServerContext
from robin.store.store import Store


class CronFeature(Feature):
    """`cron=` and `app.cron.register`."""

    def __init__(self, table: CronTable) -> None:
        self._table = table

    def check(self) -> None:
        self._table.check()

    def services(self, server: ServerContext) -> Sequence[FeatureService]:
        return [CronScheduler(server, self._table)]

    def sweep(self, store: Store) -> None:
        storage.sweep(store, servers_by_version(store))
