"""`robin celery export`: turns the jobs of Celery's tasks back into messages, for Celery's own worker.

Each message is delivered before its job is deleted. The broker remembers the jid, so a second try delivers nothing.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from robin.app import Robin, internals
from robin.data.entries import Entry, move_entries
from robin.errors import ConfigError, RobinError
from robin.features.celery_tasks.storage import read_progress
from robin.integrations.kombu import admission, messages, revoking
from robin.integrations.kombu.moving.storage import CeleryQueues, Delivery
from robin.model.text import message_of, quoted
from robin.store import heartbeat
from robin.store.cancellations import CancellationCache

_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC).isoformat()
_HAS_MESSAGE = f'"{messages.FIELD}":'.encode()


class Exporter:
    """Moves one app's waiting and scheduled tasks.

    Args:
        app: The Robin app that has them.
        broker: Where to put them.
        queues: The only queues whose tasks to move. If there are none, all are moved.
        dry_run: Only count the tasks.

    Attributes:
        moved: How many tasks it has moved, by queue.
    """

    def __init__(
        self,
        app: Robin,
        broker: CeleryQueues,
        *,
        queues: Collection[str] = (),
        dry_run: bool = False,
    ) -> None:
        self.moved = Counter[str]()
        self._app = app
        self._store = internals(app).store()
        self._broker = broker
        self._only_queues = queues
        self._dry_run = dry_run
        self._cancelled = CancellationCache(self._store)
        self._left: dict[str, dict[str, str]] = {}

    @property
    def left(self) -> list[dict[str, str]]:
        """The queue, task, id and reason of each job that can't be a message."""
        return list(self._left.values())

    def count_dead(self) -> int:
        """Return how many tasks are in the dead sets, where they stay."""
        dead_sets = (self._app.dead, *self._app.dead_sets.values())
        return sum(self._is_wanted(entry) for jobs in dead_sets for entry in jobs.scan(_HAS_MESSAGE.decode()))

    def run(self) -> None:
        """Move everything that is there now. Raises `ConfigError` if a server could take the same jobs."""
        app = self._app
        if not self._dry_run:
            self._recover_stopped_servers()
        self._store.on_pooled_connection(self._cancelled.update)
        for collection in (*app.queues.values(), app.scheduled, app.retries):
            for page in collection._pages(_HAS_MESSAGE):
                self._move([entry for entry in page if self._is_wanted(entry)])

    def _recover_stopped_servers(self) -> None:
        """Put back the jobs that killed servers held. No leader is left to do that."""
        store = self._store
        identities = store.read([("HKEYS", store.keys.registrations)])[0]
        beats = store.read([("EXISTS", store.keys.process + identity) for identity in identities])
        if alive := [identity.decode() for identity, beat in zip(identities, beats, strict=True) if beat]:
            raise ConfigError(
                f"Stop Robin's servers first, or a task could run twice. The server {quoted(alive[0])} still has a "
                "heartbeat. That of a killed one lasts for heartbeat_ttl, which is 60 s by default."
            )
        connection = store.connect()
        try:
            for identity in identities:
                heartbeat.recover(store, connection, identity.decode(), "died")
        finally:
            connection.close()

    def _is_wanted(self, entry: Entry) -> bool:
        is_task = messages.task_id_of(entry.payload) is not None
        return is_task and (not self._only_queues or entry.queue in self._only_queues)

    def _move(self, entries: Sequence[Entry]) -> None:
        ready, deliveries = [], []
        runs = [admission.run_id(entry.jid, entry.payload) for entry in entries]
        for entry, progress in zip(entries, read_progress(self._store, runs), strict=True):
            try:
                if progress != "succeeded":  # only a task that must not run twice records its progress
                    deliveries.append(self._delivery_for(entry, was_lost=progress == "started"))
                ready.append(entry)
            except (RobinError, ValueError, TypeError, LookupError, AttributeError) as error:
                task_id, reason = str(messages.task_id_of(entry.payload)), message_of(error, 300)
                self._left[entry.jid] = {"key": entry.queue, "task": entry.name, "id": task_id, "why": reason}
        if ready and not self._dry_run:
            self._broker.deliver(deliveries)
            move_entries(ready, "delete")
            self._broker.forget(entry.jid for entry in ready)
        self.moved.update(delivery.queue for delivery in deliveries)

    def _delivery_for(self, entry: Entry, *, was_lost: bool) -> Delivery:
        job = internals(self._app).client.features.read_arguments(entry.payload)
        message = messages.to_message(job, entry.queue)
        headers, cancelled = message["headers"], self._cancelled.jids
        headers["eta"] = entry.at and entry.at.isoformat()  # an operator may have changed when it is due
        is_revoked = not cancelled.isdisjoint([entry.jid, revoking.cancellation_id(headers["id"])])
        if is_revoked or was_lost or revoking.has_revoked_stamp(headers, cancelled):
            # Celery's workers never heard of this. They revoke an expired task, and so release whatever waits for it.
            headers |= {"eta": None, "expires": _LONG_AGO}
        return Delivery(entry.jid, entry.queue, -job.get("priority", 0), message)
