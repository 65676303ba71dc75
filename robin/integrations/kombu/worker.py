"""Makes the Robin app that serves a Celery app."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from celery import Celery, signals
from celery import exceptions as celery_errors
from celery.app.task import Context
from celery.fixups.django import DjangoFixup
from kombu import Queue

from robin import errors, events
from robin.app import Robin, internals
from robin.config import Config, loading
from robin.integrations.kombu import messages, queues, settings
from robin.integrations.kombu.broker import TRANSPORT, Broker
from robin.integrations.kombu.feature import CeleryFeature
from robin.integrations.kombu.lifecycle import Lifecycle
from robin.integrations.kombu.receiving import Decoder
from robin.integrations.kombu.running import TaskRunner
from robin.integrations.kombu.services import CeleryServices
from robin.integrations.kombu.soft_limits import SoftLimits
from robin.integrations.kombu.transport import Transport
from robin.model import payload
from robin.model.payload import Payload
from robin.model.pools import current_pool
from robin.model.run import Run, RunEnvironment, current_run
from robin.system.fork_safety import PerProcess
from robin.worker.state import hostname

_DJANGO_APP = "robin.integrations.django"
_SIGKILL, _SIGTERM = 9, 15  # Windows has no `signal.SIGKILL`


class Worker:
    """Stands for Celery's worker. It is the `sender` of the worker signals, so it has the attributes that they use.

    Attributes:
        app: The Celery app.
        robin: The Robin app that has its tasks as jobs, once `load` has been called.
        runners: What runs each task, by the task's name.
        event_dispatcher: Sends Celery's task events from this process, if there is one and it is `enabled`.
        in_swarm: Whether this process is a swarm's child.
        broadcasts: The broadcast queues that this node listens to.
        bound_queues: The queues that this node declares, so that senders find them through their exchanges.
        soft_limits: What watches the soft time limits in this process.
    """

    def __init__(self, app: Celery) -> None:
        self.app = app
        self._broker = _broker_of(app)
        self.robin = _django_app(app, self._broker) or self._broker.new_robin()
        self._given_settings = {*loading.current().settings, *(self._broker.options.get("robin") or ())}
        self.runners: dict[str, TaskRunner] = {}
        self.event_dispatcher: Any = None
        self.in_swarm = False
        self.broadcasts: list[Queue] = []
        self.bound_queues: list[Queue] = []
        self.soft_limits = PerProcess(SoftLimits)
        self._loaded = False
        self._lifecycle = Lifecycle(self)
        internals(self.robin).server_setup.append(self._set_up_embedded)

    @classmethod
    def of(cls, app: Celery) -> "Worker":
        """Return a Celery app's one worker."""
        if "_robin_worker" not in vars(app):
            app._robin_worker = cls(app)
        worker: Worker = app._robin_worker
        return worker

    @cached_property
    def hostname(self) -> str:
        """The node's name, which all the processes of a swarm share: `celery@host`, or with a `tag`, `tag@host`."""
        return f"{self.robin.config.tag or 'celery'}@{hostname()}"

    @cached_property
    def decoder(self) -> Decoder:
        """Decodes the app's messages."""
        return Decoder(self.app.conf.accept_content)

    @property
    def sender(self) -> Robin:
        """The app through which the transport pushes. It is `robin`, unless that is a Django project's own."""
        return self._broker.robin()

    @property
    def pool_cls(self) -> str:
        """The name of the most similar of Celery's pools. The Django fix-up reads it."""
        return "prefork" if self.robin.config.isolated else "threads"

    @property
    def runs_tasks(self) -> bool:
        """Whether this process is any but a swarm's service child."""
        return not self.in_swarm or current_pool() is not None

    @property
    def is_node(self) -> bool:
        """Whether this process does what Celery's main process does: it is any but a swarm's isolated child."""
        return not (self.in_swarm and self.robin.config.isolated)

    @property
    def sends_events(self) -> bool:
        """Whether task events are on in this process."""
        return self.event_dispatcher is not None and bool(self.event_dispatcher.enabled)

    def load(self) -> Robin:
        """Import the Celery app's modules, and return the Robin app with a job for each task."""
        if self._loaded:
            return self.robin
        self._loaded, robin = True, self.robin
        added_queues = []
        if internals(robin).in_server:
            added_queues = self._lifecycle.initialize()
        else:
            self.app.loader.import_default_modules()
        self.app.finalize()
        if internals(robin).in_server:
            settings.apply_defaults(robin.config, self.app.conf, self._given_settings)
        self._choose_queues(added_queues)
        self.runners.update({name: TaskRunner(self, name, task) for name, task in self.app.tasks.items()})
        features = internals(robin).client.features
        features.add(CeleryFeature(self), CeleryServices(self))
        robin.on_event(self._on_event)
        robin.on_death(self._on_death)
        self._lifecycle.connect()
        return robin

    def _set_up_embedded(self, config: Config) -> None:
        """Load the tasks for `embed`, whose `config` was copied before their queues were known."""
        config.queues = self.load().config.queues

    def _choose_queues(self, added: list[Queue]) -> None:
        """Decide which queues to work and which broadcasts to hear. Call it while the only jobs are native ones."""
        celery, robin = self.app, self.robin
        listed = {each.name for each in robin.config.queues}
        every_broadcast = queues.broadcast_queues(celery)
        self.broadcasts = [each for each in every_broadcast if not listed or listed & {each.name, each.alias}]
        own = [*added, *filter(None, [queues.own_queue(celery, self.hostname)])]
        self.bound_queues = [*queues.declared_queues(celery), *own]
        if not listed and (celery.conf.task_queues or own):
            declared = [each.name for each in queues.declared_queues(celery)]
            parts = internals(robin)
            native = [parts.client.options_of(each).queue for each in parts.registry.definitions()]
            robin.config.queues = dict.fromkeys([*declared, celery.conf.task_default_queue, *native], 1)
        for queue in own:
            settings.add_queue(robin.config, queue.name)

    def _on_event(self, name: str, data: Mapping[str, Any]) -> None:
        """Tell Celery of a task that Robin has skipped or interrupted."""
        if name not in (events.JOB_CANCELLED, events.JOB_EXPIRED):
            return
        if (run := current_run.get()) and (runner := self.runners.get(run.name)):
            expired = name == events.JOB_EXPIRED
            was_killed = "recovered_at" in run.payload and not expired  # as by a terminate with SIGKILL
            signum = _SIGTERM if run.started_at is not None else _SIGKILL if was_killed else None
            runner.announce_revoked(run, signum=signum, expired=expired)

    def _on_death(self, job: Payload, error: BaseException) -> None:
        """Tell Celery of a task that died with no run to announce it, so that nothing waits for it for ever."""
        if isinstance(error, errors.PoisonJob) and (runner := self.runners.get(job["class"])):
            environment = RunEnvironment(internals(self.robin).client.make_public_job)
            run = Run(job, str(job.get("queue")), environment, raw=payload.encode(job))
            runner.announce_failure(run, celery_errors.WorkerLostError(str(error)))
        elif isinstance(error, errors.UnknownJob) and (task_id := messages.task_id_of(job)):
            unknown = celery_errors.NotRegistered(job["class"])
            request = Context(messages.headers_of(job), **messages.properties_of(job, task_id, job["queue"]))
            self.app.backend.mark_as_failure(task_id, unknown, request=request)
            signals.task_unknown.send(sender=self, message=None, exc=unknown, name=job["class"], id=task_id)


def _broker_of(app: Celery) -> Broker:
    """Return the app's broker, or raise `ConfigError` if its tasks would not reach Robin. This connects to nothing."""
    connection = app.connection_for_write()
    if connection.uri_prefix == "redis":
        raise errors.ConfigError(
            "kombu ignores broker_transport for a URL that starts with redis+socket://. Start it with socket://."
        )
    if app.conf.broker_transport is None or not issubclass(connection.get_transport_cls(), Transport):
        raise errors.ConfigError(
            f'This Celery app does not send its tasks to Robin. Add broker_transport = "{TRANSPORT}" to its settings.'
        )
    return Broker.of(connection)


def _django_app(celery: Celery, broker: Broker) -> Robin | None:
    """Return the app of a Django project that has Robin installed, so that one swarm runs its jobs and its tasks."""
    if not any(isinstance(fixup, DjangoFixup) for fixup in celery._fixups):
        return None
    from django.conf import settings as django_settings

    if not any(name.startswith(_DJANGO_APP) for name in django_settings.INSTALLED_APPS):
        return None
    from robin.integrations.django.project import get_app

    app = get_app()
    if (own := _place(app)) != (brokers := _place(broker.robin())):
        raise errors.ConfigError(
            f"The setting ROBIN names {own}, and Celery's broker is {brokers}. One swarm can serve both only if they "
            "are the same. Give ROBIN the broker's url and key_prefix."
        )
    return app


def _place(app: Robin) -> str:
    return f"{internals(app).store().topology.address} with the key prefix {app.config.key_prefix!r}"
