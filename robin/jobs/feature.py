"""The interface through which a feature takes part in a job's life. It is internal to Robin.

The core never imports a feature. Each feature has one `Feature` subclass, which overrides only the methods that it
needs, and `robin.app.all_features` registers it. A feature's part inside Redis is in its own `lua/hooks.lua`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

from robin.config import Config
from robin.errors import RedisFull, RedisRefused, StoreError
from robin.hooks import Hooks
from robin.jobs.definition import Definition
from robin.jobs.options import Options
from robin.model.concern import Concern
from robin.model.operation import RecordPacker, SuccessRecords
from robin.model.outcome import Operations, Outcome, Reschedule
from robin.model.payload import Payload, decode
from robin.model.run import Run
from robin.store.listing import JobContainer
from robin.store.redis.connection import Connection
from robin.store.redis.key_watcher import RELAXED, KeyWatcher
from robin.store.store import Store
from robin.system.service import Service
from robin.telemetry.statsd import Statsd

Wrapper: TypeAlias = Callable[[Run, Callable[..., Any]], Callable[..., Any]]
"""Takes a run and a function, and returns the function to call in its place."""

_DELAY_IF_REDIS_FAILS = 1.0


class Lifetime(Enum):
    """When Robin removes a field from a job's payload."""

    WHOLE_JOB = auto()
    ONE_RUN = auto()
    UNTIL_MANUAL_RETRY = auto()
    UNTIL_ARGUMENTS_CHANGE = auto()


class PayloadField(NamedTuple):
    """A field of a job's payload, and what its presence means to the core.

    Attributes:
        name: The field's stored name.
        affects_push: A job that has it goes through `Feature.before_push`, and through the push hooks in Lua.
        affects_run: A job that has it may need other `RunSteps` than a job that lacks it.
        logged: The log lines of a job that has it show it.
        lifetime: When it is removed.
    """

    name: str
    affects_push: bool = False
    affects_run: bool = False
    logged: bool = False
    lifetime: Lifetime = Lifetime.WHOLE_JOB


class RunSteps(NamedTuple):
    """What one feature does during a run, in the order in which the steps happen. Each is optional.

    Attributes:
        before: Prepares the run. If it returns an outcome, the job's code is not called. It may raise `CannotRun`.
        wrap_middleware: Wraps the whole call, middleware included.
        wrap_function: Wraps only the job's function.
        after: Is given what the job raised, if anything. It may return the outcome. It may block.
        operations: Returns work for Redis to do in the same step that records the outcome. It must not block.
    """

    before: Callable[[Run], Outcome | None] | None = None
    wrap_middleware: Wrapper | None = None
    wrap_function: Wrapper | None = None
    after: Callable[[Run, BaseException | None], Outcome | None] | None = None
    operations: Callable[[Run, Outcome], Operations] | None = None


class Gauge(NamedTuple):
    """One of a feature's Prometheus samples. Its name is without "robin_", and `system/prometheus.py` describes it."""

    name: str
    value: float
    labels: Mapping[str, str]


class Placement(NamedTuple):
    """A feature's need to have a job in one partition: that of a `key`, or else the one that an `id` names.

    `what` names the need in an error message, as in "its batch".
    """

    what: str
    key: str | None = None
    id: str = ""


class CannotRun(Exception):
    """Raised by a `before` step that can't read the job. The job is kept, whatever its retry options say.

    It is retried if the problem is `temporary`, and goes to the dead set otherwise.
    """

    def __init__(self, error: Exception, *, temporary: bool) -> None:
        self.error = error
        self.temporary = temporary


class ServerContext(Protocol):
    """What a feature may use of the server process that it runs in."""

    config: Config
    store: Store
    hooks: Hooks
    features: "FeatureSet"
    identity: str
    pid: int
    master_pid: int | None
    clock_offset: float
    success_records: SuccessRecords

    @property
    def is_leader(self) -> bool:
        """Whether this process holds the leader's lease."""

    def now(self) -> float:
        """Redis's time, in epoch seconds."""

    def connect(self) -> Connection:
        """A connection to `store` for a service to keep."""

    def watch(self, max_poll_gap: float = RELAXED) -> KeyWatcher:
        """The same, for a service that waits for keys to change. Waiting must be the last thing in its tick."""

    def active_runs(self) -> list[Run]:
        """The runs whose code is executing now."""

    def report_failure(self, error: Exception) -> None:
        """Report an error in background work. Repeats are logged once a minute."""


class FeatureService(Service):
    """A feature's background work in a server.

    Attributes:
        for_leader: If true, it runs only in processes that stand for leader, and is woken when one is elected.
    """

    for_leader: bool = False

    def __init__(self, name: str, server: ServerContext) -> None:
        super().__init__(name, server.report_failure)
        self._server = server

    def heartbeat_info(self) -> dict[str, object]:
        """What to add to the process's description of itself."""
        return {}

    def handle_command(self, command: str) -> bool:
        """Carry out a remote command if it is this feature's, and return whether it was."""
        return False

    def on_quiet(self) -> None:
        """Called when the process stops taking jobs. It must not block."""


class Feature:
    """The base of every feature. Each method's default does nothing.

    Attributes:
        fields: The payload fields that the feature owns.
        reports_in_each_partition: Whether `concerns`, `gauges` and `send_metrics` are called for every partition, and
            their gauges added up. Otherwise they are called for the home alone.
    """

    fields: ClassVar[Sequence[PayloadField]] = ()
    reports_in_each_partition: ClassVar[bool] = False

    def template_fields(self, job: str, definition: Definition | None, options: Options) -> Payload:
        """Return fields for each push with these options, or raise `ConfigError`. Any leads to `before_push`."""
        return {}

    def before_push(self, payload: Payload, definition: Definition | None, options: Options) -> Payload:
        """Return the payload to store. `definition` is `None` for a job that is defined in another program."""
        return payload

    def placement(self, stored: Payload) -> Placement | None:
        """Return where a job that has been through `before_push` must be, in a store that has partitions."""
        return None

    def run_steps(
        self, server: ServerContext, definition: Definition, options: Options, field_names: Set[str]
    ) -> RunSteps | None:
        """Return what to do in the runs of this job whose payloads have these fields. The answer is cached."""
        return None

    def on_error(self, server: ServerContext, run: Run, error: BaseException) -> Outcome | None:
        """Return the outcome for an exception from any job, or `None` to let it count as a failure."""
        return None

    def parent_id(self, payload: Payload) -> str | None:
        """Return the id of the thing whose cancellation also cancels this job."""
        return None

    def read_arguments(self, payload: Payload) -> Payload:
        """Return a stored job with its `args` and `kwargs` readable, for an operator who is changing them."""
        return payload

    def store_arguments(self, payload: Payload, options: Options) -> Payload:
        """Return the job to store, after an operator has changed its arguments."""
        return payload

    def search_labels(self, payload: Payload) -> Mapping[str, str]:
        """Return a stored job's values for the search terms that are this feature's, such as `limit:`."""
        return {}

    def check(self) -> None:
        """Raise `ConfigError` to stop a server's boot."""

    def prepare(self, server: ServerContext) -> None:
        """Tell Redis what it needs to know before a new server's first job. A test's drain calls this too."""

    def record_packer(self, server: ServerContext) -> RecordPacker | None:
        """Return what packs the records that it puts in `server.success_records`. Only one feature may have any."""
        return None

    def services(self, server: ServerContext) -> Sequence[FeatureService]:
        """Return the feature's background work for a new server."""
        return ()

    def partition_services(self, server: ServerContext) -> Sequence[FeatureService]:
        """Return its background work in one partition, other than the home. `services` is for the home.

        These have no threads of their own, and must take their connections from `server`.
        """
        return ()

    def timer_keys(self, store: Store) -> Sequence[bytes]:
        """Return the keys whose changes must wake the leader, to call the feature's `timers_due` hook in Lua."""
        return ()

    def waiting_lists(self, store: Store) -> Iterable[JobContainer]:
        """Return the lists in which the feature keeps jobs that are due. Those jobs have the status `waiting`."""
        return ()

    def after_unscheduling(self, partition: Store) -> None:
        """Called when the data API has taken jobs out of a partition's schedule, to update the other partitions."""

    def recovery_keys(self, store: Store) -> Sequence[bytes]:
        """Return the keys without which `recover` has nothing to do. A partition that has none is spared the call."""
        return ()

    def recover(self, server: ServerContext, connection: Connection) -> bool:
        """Clean up after dead processes, and return whether there is more to do. The leader calls this each second."""
        return False

    def sweep(self, store: Store) -> None:
        """Delete what is no longer needed. The leader calls this once every `sweep_interval`."""

    def concerns(self, store: Store, now: float) -> Sequence[Concern]:
        """Return what needs an operator's attention, for `app.attention()`. `now` is Redis's time."""
        return ()

    def gauges(self, store: Store) -> Iterable[Gauge]:
        """Read the feature's figures for the whole cluster."""
        return ()

    def send_metrics(self, store: Store, connection: Connection, statsd: Statsd) -> None:
        """Send the feature's figures to StatsD. Each server calls this after a heartbeat."""


_CORE_FIELDS = (
    PayloadField("expires_in", affects_push=True),
    PayloadField("indexed", affects_push=True),
    PayloadField("expires_at", affects_run=True, lifetime=Lifetime.UNTIL_MANUAL_RETRY),
    PayloadField("recovered_at", affects_run=True, lifetime=Lifetime.ONE_RUN),
    PayloadField("timed_out_at", affects_run=True, lifetime=Lifetime.ONE_RUN),
    PayloadField("poisoned_at", lifetime=Lifetime.UNTIL_MANUAL_RETRY),
    PayloadField("fault_count", lifetime=Lifetime.UNTIL_MANUAL_RETRY),
    PayloadField("interrupted_count", lifetime=Lifetime.UNTIL_MANUAL_RETRY),
    PayloadField("unknown_at", lifetime=Lifetime.UNTIL_MANUAL_RETRY),
    PayloadField("full_count", lifetime=Lifetime.UNTIL_MANUAL_RETRY),
)


class FeatureSet:
    """An app's features, in run order. At a push the order is reversed.

    A push needs only a few of them, so the others are not loaded until something asks for `all`.

    Attributes:
        push_fields: The payload fields that affect a push.
        with_template_fields: The features that have a `template_fields` of their own.
        pusher_field: If a feature sets it, the field in which a job that a job pushes gets the jid of that one.
    """

    def __init__(self) -> None:
        self.pusher_field: str | None = None
        self.register((), tuple)

    def register(self, at_push: Sequence[Feature], make_all: Callable[[], Iterable[Feature]]) -> None:
        """Set the features. They need the app's client, which needs this set, so they come after it is made.

        Args:
            at_push: Those that have `template_fields`, `before_push`, `placement` or a field that `affects_push`.
            make_all: Returns every feature, those included.
        """
        self.at_push, self._make_all = at_push, make_all
        self.push_fields = frozenset(field.name for field in _fields_of(at_push) if field.affects_push)
        self.with_template_fields = _overriding("template_fields", at_push)
        self._with_placement = _overriding("placement", at_push)
        for name, member in vars(FeatureSet).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)

    def add(self, *features: Feature) -> None:
        """Add an integration's features, which take no part in a push."""
        earlier = self.all
        self.register(self.at_push, lambda: (*earlier, *features))

    @cached_property
    def all(self) -> tuple[Feature, ...]:
        """Every feature."""
        return tuple(self._make_all())

    @cached_property
    def run_fields(self) -> frozenset[str]:
        """The payload fields that affect a run."""
        return frozenset(field.name for field in _fields_of(self.all) if field.affects_run)

    @cached_property
    def logged_fields(self) -> tuple[str, ...]:
        """The payload fields that log lines show."""
        return tuple(field.name for field in _fields_of(self.all) if field.logged)

    @cached_property
    def _by_lifetime(self) -> dict[Lifetime, set[str]]:
        return {kind: {field.name for field in _fields_of(self.all) if field.lifetime is kind} for kind in Lifetime}

    @cached_property
    def _with_parents(self) -> list[Feature]:
        return _overriding("parent_id", self.all)

    @cached_property
    def _with_on_error(self) -> list[Feature]:
        return _overriding("on_error", self.all)

    def before_push(self, payload: Payload, definition: Definition | None, options: Options) -> Payload:
        """Pass a new job through every feature's `before_push`."""
        for feature in reversed(self.at_push):
            payload = feature.before_push(payload, definition, options)
        return payload

    def placements(self, stored: Payload) -> list[Placement]:
        """Return every feature's `placement`."""
        return [placement for feature in self._with_placement if (placement := feature.placement(stored))]

    def on_error(self, server: ServerContext, run: Run, error: BaseException) -> Outcome | None:
        """Return the first outcome that a feature gives for this exception."""
        for feature in self._with_on_error:
            if outcome := feature.on_error(server, run, error):
                return outcome
        return None

    def parent_id(self, payload: Payload) -> str | None:
        """Return the id of the thing whose cancellation also cancels this job, if there is one."""
        for feature in self._with_parents:
            if (parent_id := feature.parent_id(payload)) is not None:
                return parent_id
        return None

    def read_arguments(self, payload: Payload) -> Payload:
        """Pass a stored job through every feature's `read_arguments`."""
        for feature in self.all:
            payload = feature.read_arguments(payload)
        return payload

    def store_arguments(self, payload: Payload, options: Options) -> Payload:
        """Pass a changed job through every feature's `store_arguments`."""
        for feature in reversed(self.all):
            payload = feature.store_arguments(payload, options)
        return payload

    def search_labels(self, payload: Payload) -> Mapping[str, str]:
        """Return every feature's `search_labels`."""
        return {term: value for feature in self.all for term, value in feature.search_labels(payload).items()}

    def prepare(self, server: ServerContext) -> None:
        """Call every feature's `prepare`."""
        for feature in self.all:
            feature.prepare(server)

    def record_packer(self, server: ServerContext) -> RecordPacker | None:
        """Return the function that packs a server's `success_records`, if a feature has one."""
        return next(filter(None, (feature.record_packer(server) for feature in self.all)), None)

    def remove_fields(self, payload: Payload, lifetime: Lifetime) -> Payload:
        """Remove the fields whose lifetime has ended from `payload`, and return it."""
        for name in self._by_lifetime[lifetime].intersection(payload):
            del payload[name]
        return payload

    def payload_for_next_run(self, run: Run) -> Payload:
        """A fresh copy of the job to store again, free of any change that its code has made to its arguments."""
        payload = self.remove_fields(decode(run.updated_raw or run.raw), Lifetime.ONE_RUN)
        payload["queue"] = run.queue
        return payload


def _fields_of(features: Iterable[Feature]) -> list[PayloadField]:
    return [*_CORE_FIELDS, *(field for feature in features for field in feature.fields)]


def _overriding(method: str, features: Iterable[Feature]) -> list[Feature]:
    """For a method that is called for many jobs, leave out the features that keep the default."""
    return [each for each in features if getattr(type(each), method) is not getattr(Feature, method)]


def after_store_error(server: ServerContext, run: Run, error: StoreError) -> Reschedule:
    """The outcome for a `before` step whose call of Redis failed. The job waits for as long as Redis is away or full.

    Raises:
        CannotRun: Redis refused the call for a reason that may last, so this counts as one of the job's failures.
    """
    if is_lasting_refusal(error):
        raise CannotRun(error, temporary=True)
    server.report_failure(error)
    return Reschedule(run.raw, _DELAY_IF_REDIS_FAILS)


def is_lasting_refusal(error: StoreError) -> bool:
    """Whether waiting may not help, as when a key has the wrong type or an ACL denies a command."""
    return isinstance(error, RedisRefused) and not isinstance(error, RedisFull)
