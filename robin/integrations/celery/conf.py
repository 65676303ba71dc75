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
_FIXED_VALUES: dict[str, list[object]] = {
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
_NEEDLESS_TRANSPORT_OPTIONS = re.compile(
    r"visibility_timeout|\w*retr\w+|interval_\w+|socket_\w+|priority_steps|sep|max_connections|health_check_interval|global_keyprefix|fanout_\w+"
)
_CELERY_SETTING_NAME = re.compile(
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


def why_needless(name: str) -> str | None:
    """Why Robin has no use for a setting."""
    if name in ("broker_transport_options", "result_backend_transport_options"):
        return "Robin keeps its own keys and connections, and has no visibility timeout"
    return next((reason for reason, names in _NEEDLESS.items() if re.fullmatch("|".join(names.split()), name)), None)


class Conf(MutableMapping[str, Any]):
    """An object that is given to `config_from_object` is read when a setting first is, as Django's can't be sooner."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        vars(self).update(_assigned={}, _source=({}, None, False), _stale=False, _from_source={}, _on_change=on_change)
        vars(self)["_defaults"] = {"beat_schedule": {}}

    def read_from(self, source: object, namespace: str | None, *, silent: bool) -> None:
        vars(self)["_source"] = (source, namespace, silent)
        self._mark_stale()

    def explicit_settings(self) -> dict[str, Any]:
        if self._stale:
            vars(self)["_stale"] = False  # importing the source may read a setting
            try:
                vars(self)["_from_source"] = dict(_check_setting(*pair) for pair in _read_settings(*self._source))
            except BaseException:
                vars(self)["_stale"] = True
                raise
            if "django.conf" in sys.modules:  # for override_settings
                importlib.import_module("django.core.signals").setting_changed.connect(self._mark_stale)
        return {**self._from_source, **self._assigned}

    def _mark_stale(self, **_: object) -> None:
        vars(self)["_stale"] = True
        self._on_change()

    def __getitem__(self, name: str) -> Any:
        if self._stale:
            self.explicit_settings()
        name = name if name in DEFAULTS else _new_name(name)
        for layer in (self._assigned, self._from_source, self._defaults, DEFAULTS):
            if name in layer:
                return layer[name]
        return _FIXED_VALUES[name][0]

    def __setitem__(self, name: str, value: Any) -> None:
        self._assigned.update([_check_setting(name, value)])
        self._on_change()

    def __delitem__(self, name: str) -> None:
        del self._assigned[name]
        self._on_change()

    def __iter__(self) -> Iterator[str]:
        return iter({**DEFAULTS, **self.explicit_settings()})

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
    return bool(name in DEFAULTS or name in _FIXED_VALUES or why_needless(name))


def _new_name(name: str) -> str:
    prefix = next((candidate for candidate in _OLD_PREFIXES if name.startswith(candidate)), None)
    if prefix is None:
        return name
    new = _OLD_PREFIXES[prefix] + name.removeprefix(prefix).lower()
    for candidate in (_OLD_NAMES.get(new, new), f"task_{new}", f"worker_{new}"):
        if _is_known(candidate):
            return candidate
    return new if _CELERY_SETTING_NAME.fullmatch(new) else name


def _check_setting(original_name: str, value: Any) -> tuple[str, Any]:
    """A name that is not one of Celery's is the app's own."""
    name = _new_name(original_name)
    if name.endswith("_transport_options") and why_needless(name):
        for option in [key for key in value or () if not _NEEDLESS_TRANSPORT_OPTIONS.fullmatch(key)]:
            refuse(f"The option {option} in {original_name}", "Give Robin's own settings in the setting robin.")
    elif name in _FIXED_VALUES and value not in _FIXED_VALUES[name]:
        refuse(f"{original_name} = {value!r}", f"Only {_FIXED_VALUES[name][0]!r} is.")
    elif name == "result_backend" and value and not str(value).startswith(("redis", "rpc:", "socket:")):
        refuse(f"The result backend {str(value).partition(':')[0]}", 'Results are kept in Redis: set it to "redis://".')
    elif not _is_known(name) and _CELERY_SETTING_NAME.fullmatch(name) and value is not None:
        refuse(f"The setting {original_name}")
    return name, value


def _read_settings(source: Any, namespace: str | None, silent: bool) -> Iterator[tuple[str, Any]]:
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
        unprefixed = name.lower().removeprefix(prefix) if prefix else name
        is_old = not _is_known(unprefixed) and (
            _is_known(_new_name(name)) or name.startswith(("CELERYD_", "CELERYBEAT_"))
        )
        if (is_old or name.lower().startswith(prefix)) and not name.startswith("_"):
            found.append((not is_old, name if is_old else unprefixed, name))
    for _, setting, name in sorted(found):  # a new name comes after its old one, and so beats it
        yield setting, source[name] if isinstance(source, Mapping) else getattr(source, name)
