"""`app.conf`. Each of Celery's settings is kept to, needless or refused."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from datetime import timedelta
from typing import Any

from robin.integrations.celery.unsupported import refuse

DEFAULTS: dict[str, Any] = {
    "broker_url": None,
    "result_backend": None,
    "result_expires": timedelta(days=1),
    "timezone": None,
    "imports": (),
    "include": (),
    "beat_schedule": {},
    "task_routes": None,
    "task_annotations": None,
    "task_default_queue": "celery",
    "task_default_priority": None,
    "task_default_rate_limit": None,
    "task_always_eager": False,
    "task_eager_propagates": False,
    "task_ignore_result": False,
    "task_store_errors_even_if_ignored": False,
    "task_track_started": False,
    "task_time_limit": None,
    "task_soft_time_limit": None,
    "worker_disable_rate_limits": False,
    "worker_concurrency": None,
    "worker_max_tasks_per_child": None,
    "worker_max_memory_per_child": None,
    "robin": {},
}

# Those that are supported with only these values.
_ONLY: dict[str, list[object]] = {
    "task_serializer": ["json"],
    "result_serializer": ["json"],
    "enable_utc": [True],
    "task_protocol": [2],
}
_NEEDLESS = {
    "A job is acknowledged when it ends, and runs again if its process dies": (
        "task_acks_late task_acks_on_failure_or_timeout task_reject_on_worker_lost worker_lost_wait "
        "worker_cancel_long_running_tasks_on_connection_loss worker_deduplicate_successful_tasks"
    ),
    "Robin keeps its own connections, and reconnects by itself": (
        r"broker_connection_\w+ broker_channel_error_retry broker_pool_limit broker_heartbeat\w* task_publish_retry\w* "
        r"redis_(max_connections|socket_\w+|retry_on_timeout|backend_health_check_interval) result_backend_\w*retr\w+"
    ),
    "Robin sizes its fetches by itself": "worker_prefetch_multiplier worker_disable_prefetch",
    "Only JSON is ever read": "accept_content result_accept_content",
    "Queues are made on demand, and a server works them all unless -q names some": (
        r"task_queues task_create_missing_queues task_default_(exchange\w*|routing_key) task_queue_max_priority"
    ),
    "The dashboard needs no events": (
        r"worker_send_task_events task_send_sent_event event_\w+ worker_enable_remote_control"
    ),
    "Cron's state is in Redis": "beat_schedule_filename beat_max_loop_interval beat_sync_every",
    "Robin leaves the app's logging alone, and has --log-format": (
        r"worker_hijack_root_logger worker_redirect_stdouts\w* worker_(task_)?log_(format|color)"
    ),
    "A result is kept in Redis for result_expires": "result_persistent result_cache_max result_extended",
}
_TRANSPORT_OPTIONS = re.compile(
    r"visibility_timeout|\w*retr\w+|interval_\w+|socket_\w+|priority_steps|sep|max_connections|health_check_interval|global_keyprefix|fanout_\w+"
)
_CELERYS = re.compile(
    r"(task|broker|result|worker|beat|redis|security|database|cache|control|event|mongodb|cassandra)_\w+"
)
_OLD_PREFIXES = {
    "CELERYD_TASK_": "task_",
    "CELERYD_": "worker_",
    "CELERYBEAT_": "beat_",
    "BROKER_": "broker_",
    "CELERY_": "",
}
_OLD_NAMES = {"task_result_expires": "result_expires", "eager_propagates_exceptions": "task_eager_propagates"}


def needless(name: str) -> str | None:
    """Why Robin has no use for a setting."""
    if name in ("broker_transport_options", "result_backend_transport_options"):
        return "Robin keeps its own keys and connections, and has no visibility timeout"
    return next((why for why, names in _NEEDLESS.items() if re.fullmatch("|".join(names.split()), name)), None)


class Conf(MutableMapping[str, Any]):
    """An object that is given to `config_from_object` is read when a setting first is, as Django's can't be sooner."""

    def __init__(self, changed: Callable[[], None]) -> None:
        vars(self).update(_given={}, _source=({}, None, False), _stale=False, _from_source={}, _changed=changed)
        vars(self)["_defaults"] = {"beat_schedule": {}}

    def read_from(self, source: object, namespace: str | None, *, silent: bool) -> None:
        vars(self)["_source"] = (source, namespace, silent)
        self._outdate()

    def given(self) -> dict[str, Any]:
        if self._stale:
            vars(self)["_stale"] = False  # importing the source may read a setting
            try:
                vars(self)["_from_source"] = dict(_checked(*pair) for pair in _settings_in(*self._source))
            except BaseException:
                vars(self)["_stale"] = True
                raise
            if "django.conf" in sys.modules:  # for override_settings
                importlib.import_module("django.core.signals").setting_changed.connect(self._outdate)
        return {**self._from_source, **self._given}

    def _outdate(self, **_: object) -> None:
        vars(self)["_stale"] = True
        self._changed()

    def __getitem__(self, name: str) -> Any:
        if self._stale:
            self.given()
        name = name if name in DEFAULTS else _new_name(name)
        for layer in (self._given, self._from_source, self._defaults, DEFAULTS):
            if name in layer:
                return layer[name]
        return _ONLY[name][0]

    def __setitem__(self, name: str, value: Any) -> None:
        self._given.update([_checked(name, value)])
        self._changed()

    def __delitem__(self, name: str) -> None:
        del self._given[name]
        self._changed()

    def __iter__(self) -> Iterator[str]:
        return iter({**DEFAULTS, **self.given()})

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    __hash__ = object.__hash__  # Django's signals ask for it
    __setattr__ = __setitem__
    __delattr__ = __delitem__


def _is_known(name: str) -> bool:
    return bool(name in DEFAULTS or name in _ONLY or needless(name))


def _new_name(name: str) -> str:
    prefix = next((each for each in _OLD_PREFIXES if name.startswith(each)), None)
    if prefix is None:
        return name
    new = _OLD_PREFIXES[prefix] + name.removeprefix(prefix).lower()
    for each in (_OLD_NAMES.get(new, new), f"task_{new}", f"worker_{new}"):
        if _is_known(each):
            return each
    return new if _CELERYS.fullmatch(new) else name


def _checked(given: str, value: Any) -> tuple[str, Any]:
    """A name that is not one of Celery's is the app's own."""
    name = _new_name(given)
    if name.endswith("_transport_options") and needless(name):
        for option in [each for each in value or () if not _TRANSPORT_OPTIONS.fullmatch(each)]:
            refuse(f"The option {option} in {given}", "Give Robin's own settings in the setting robin.")
    elif name in _ONLY and value not in _ONLY[name]:
        refuse(f"{given} = {value!r}", f"Only {_ONLY[name][0]!r} is.")
    elif name == "result_backend" and value and not str(value).startswith(("redis", "rpc:", "socket:")):
        refuse(f"The result backend {str(value).partition(':')[0]}", 'Results are kept in Redis: set it to "redis://".')
    elif not _is_known(name) and _CELERYS.fullmatch(name) and value is not None:
        refuse(f"The setting {given}")
    return name, value


def _settings_in(source: Any, namespace: str | None, silent: bool) -> Iterator[tuple[str, Any]]:
    if isinstance(source, str):
        try:
            source = pkgutil.resolve_name(source) if "." in source or ":" in source else importlib.import_module(source)
        except (ImportError, AttributeError):
            if silent:
                return
            raise
    prefix = f"{namespace.rstrip('_')}_".lower() if namespace else ""
    found = []
    for name in source if isinstance(source, Mapping) else dir(source):
        inner = name.lower().removeprefix(prefix) if prefix else name
        is_old = not _is_known(inner) and (_is_known(_new_name(name)) or name.startswith(("CELERYD_", "CELERYBEAT_")))
        if (is_old or name.lower().startswith(prefix)) and not name.startswith("_"):
            found.append((not is_old, name if is_old else inner, name))
    for _, setting, name in sorted(found):  # a new name comes after its old one, and so beats it
        yield setting, source[name] if isinstance(source, Mapping) else getattr(source, name)
