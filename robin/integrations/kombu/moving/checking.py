"""`robin celery check`: lists what would differ if a real Celery app ran on Robin.

Celery's own code sends and runs each task, so only what belongs to its worker and to its broker can differ.
"""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from celery import Celery, Task, signals
from celery.app.defaults import DEFAULTS
from celery.worker.control import Panel

from robin.errors import ConfigError
from robin.integrations.kombu.broker import TRANSPORT, Broker
from robin.integrations.kombu.queues import declared_queues
from robin.integrations.kombu.transport import Transport
from robin.integrations.source_files import last_name, parsed_files
from robin.model.queues import queue_name
from robin.model.wording import listed

# Each reason, with the settings that it applies to, as regular expressions separated by spaces.
_NO_EFFECT = {
    "A task is acknowledged when it ends, and runs again if its process dies": (
        r"task_acks_\w+ task_reject_on_worker_lost worker_lost_wait worker_cancel_long_running_tasks_on_connection_loss"
    ),
    "Robin sizes its fetches by itself, and holds no task until its ETA": (
        "worker_prefetch_multiplier worker_disable_prefetch worker_enable_prefetch_count_reduction "
        "worker_eta_task_limit worker_timer_precision worker_pool_putlocks"
    ),
    "Robin's servers keep their own connections, and reconnect by themselves": (
        r"broker_connection_retry\w* broker_connection_max_retries broker_channel_error_retry broker_heartbeat\w*"
    ),
    "Revocations are kept in Redis": "worker_state_db",
    "Beat runs inside the swarm, and keeps its last runs in Redis": (
        r"beat_schedule_filename beat_sync_every beat_\w*remote_control\w*"
    ),
    "A stop waits for Robin's shutdown_timeout": "worker_soft_shutdown_timeout worker_enable_soft_shutdown_on_idle",
    "The swarm's master manages its children": r"worker_pool_(restarts|start_method) worker_proc_alive_timeout",
    "Robin has its own log lines, and --log-format": (
        r"worker_hijack_root_logger worker_redirect_stdouts\w* worker_(task_)?log_(format|color|datefmt)"
    ),
}
_REPLACED_PARTS = {
    "worker_consumer": "Robin has no consumer",
    "worker_autoscaler": "Give a pool a range of children instead",
    "worker_timer": "Robin has no such timer",
    "worker_agent": "Robin has no agent",
}
_POOLS_THAT_MATCH = ("prefork", "processes", "solo", "thread")
_GREEN_POOLS = ("gevent", "eventlet")
_UNSENT_SIGNALS = (
    "worker_before_create_process",
    "user_preload_options",
    "beat_embedded_init",
    "eventlet_pool_started",
    "eventlet_pool_preshutdown",
    "eventlet_pool_postshutdown",
    "eventlet_pool_apply",
)
_REFUSED_COMMANDS = (
    "pool_grow",
    "pool_shrink",
    "pool_restart",
    "autoscale",
    "add_consumer",
    "cancel_consumer",
    "rate_limit",
    "time_limit",
)
_STARTS_A_WORKER = ("worker_main", "start_worker")


@dataclass(frozen=True, slots=True)
class Findings:
    """What the check found. The field names are the keys of the command's JSON output.

    Attributes:
        tasks: How many tasks the app has, without Celery's own.
        beat_entries: How many entries its `beat_schedule` has.
        unsupported: A message for each thing that would not work.
        needless: The settings that would have no effect, each with the reason.
        differences: A message for each thing that would work in another way.
        next_step: How to switch the app to Robin, or `None` if that is done.
    """

    tasks: int
    beat_entries: int
    unsupported: list[str]
    needless: dict[str, str]
    differences: list[str]
    next_step: str | None


def check_app(app: Celery) -> Findings:
    """Import the app's modules, and search the project's code. This connects to nothing."""
    app.loader.import_default_modules()
    app.finalize()
    conf = app.conf
    tasks = [task for name, task in sorted(app.tasks.items()) if not name.startswith("celery.")]
    changed = sorted(name for name, default in DEFAULTS.items() if conf.get(name) not in (default, None))
    unsupported = [*_broker_problems(app), *_queue_problems(app), *_worker_problems(app, changed, tasks)]
    is_switched = conf.broker_transport in (TRANSPORT, TRANSPORT.replace(":", "."), Transport)
    return Findings(
        len(tasks),
        len(conf.beat_schedule),
        unsupported,
        _settings_with_no_effect(app, changed),
        [*_task_differences(tasks), *_worker_differences(app), *_uses_in_source()],
        None if is_switched else f'To switch, add broker_transport = "{TRANSPORT}" to its settings.',
    )


def _settings_with_no_effect(app: Celery, changed: Iterable[str]) -> dict[str, str]:
    found = {
        name: reason
        for name in changed
        for reason, patterns in _NO_EFFECT.items()
        if re.fullmatch("|".join(patterns.split()), name)
    }
    reasons = {
        "visibility_timeout": "No task is delivered again while its process lives, however long it runs or waits",
        "queue_order_strategy": "The order of queues is set by how -q names them",
        "polling_interval": "Redis tells Robin when a task arrives",
    }
    options = app.conf.broker_transport_options or {}
    return found | {f"broker_transport_options.{name}": why for name, why in reasons.items() if name in options}


def _broker_problems(app: Celery) -> Iterator[str]:
    conf = app.conf
    try:
        connection = app.connection_for_write(transport=TRANSPORT)
        broker = Broker.of(connection)
        broker.robin_settings()
    except ConfigError as error:
        yield str(error)
        return
    if connection.uri_prefix == "redis":
        yield "kombu ignores broker_transport for a URL that starts with redis+socket://. Start it with socket://."
    if len(connection.alt) > 1 and not broker.sentinels:
        yield "broker_url has several URLs, and only the first is used. For failover, use Sentinel."
    if conf.broker_read_url != conf.broker_write_url:
        yield "broker_read_url is ignored. Servers read from the broker to which tasks are written."
    if conf.task_protocol == 1 and conf.task_serializer != "json":
        yield "task_protocol = 1 works only with JSON. Use protocol 2."


def _queue_problems(app: Celery) -> Iterator[str]:
    for queue in declared_queues(app):
        try:
            queue_name("A queue in task_queues", queue.name)
        except ConfigError as error:
            yield str(error)


def _worker_problems(app: Celery, changed: Iterable[str], tasks: Iterable[Task]) -> Iterator[str]:
    for kind in ("worker", "consumer"):
        for name in sorted(map(_name_of, app.steps[kind])):
            yield f"The {kind} bootstep {name} never runs. Move its work to a worker signal, or to a hook of Robin's."
    if any(app.user_options[kind] for kind in ("worker", "beat", "preload")):
        yield "The robin command does not take the options in app.user_options. Use environment variables."
    for name in changed:
        if name in _REPLACED_PARTS:
            yield f"{name} is not supported. {_REPLACED_PARTS[name]}."
    pool = _name_of(app.conf.worker_pool)
    if not any(name in pool for name in (*_POOLS_THAT_MATCH, *_GREEN_POOLS)):
        yield f"The pool {pool} is never made. Tasks run in Robin's children, or on their threads."
    if names := [task.name for task in tasks if task.Strategy != Task.Strategy]:
        yield f"A task's own Strategy is never called: {listed(names)}. A Request class of its own does work."


def _task_differences(tasks: Iterable[Task]) -> Iterator[str]:
    rerun = [
        task.name
        for task in tasks
        if not (task.acks_late and task.reject_on_worker_lost) and getattr(task, "rerun_if_lost", True)
    ]
    if rerun:
        yield (
            f"These tasks run again if their process dies, where Celery would drop them: {listed(rerun)}. "
            "Give rerun_if_lost=False to any that is not safe to repeat."
        )


def _worker_differences(app: Celery) -> Iterator[str]:
    if pool := next((name for name in _GREEN_POOLS if name in _name_of(app.conf.worker_pool)), None):
        yield f"The {pool} pool becomes up to 1,000 threads in one child, and nothing is monkey-patched for you."
    if "django_celery_beat" in sys.modules and app.conf.beat_scheduler == DEFAULTS["beat_scheduler"]:
        yield "There is no --scheduler flag. To keep django-celery-beat's entries running, name it in beat_scheduler."
    if not app.conf.task_queues and not app.conf.worker_direct and _has_routes(app):
        yield "A swarm works every queue unless -Q names some, where Celery's worker takes only the default one."
    for name in _UNSENT_SIGNALS:
        if (signal := getattr(signals, name, None)) and signal.receivers:
            yield f"The signal {name} has a receiver, and is never sent."
    if own := [name for name, command in Panel.data.items() if not _name_of(command).startswith(("celery.", "robin."))]:
        yield f"These remote control commands run, but their state.consumer is None: {listed(own)}."


def _has_routes(app: Celery) -> bool:
    return bool(app.conf.task_routes) or any(getattr(task, "queue", None) for task in app.tasks.values())


def _uses_in_source() -> Iterator[str]:
    for file, nodes in parsed_files():
        for node in (node for node in nodes if isinstance(node, ast.Call)):
            name, place = last_name(node), f"{file}:{node.lineno}"
            if name in _STARTS_A_WORKER:
                yield f"{place}: {name} starts Celery's own worker, which gets no tasks through Robin's transport."
            elif name in _REFUSED_COMMANDS and last_name(getattr(node.func, "value", node)) == "control":
                yield f"{place}: Robin's servers answer control.{name} with an error."


def _name_of(thing: Any) -> str:
    """Return the dotted name of a class or function. Celery also takes one as text."""
    return thing if isinstance(thing, str) else f"{thing.__module__}.{getattr(thing, '__name__', type(thing).__name__)}"
