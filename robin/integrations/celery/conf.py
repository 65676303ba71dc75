"""`app.conf`, the settings of a Celery app.

Each Celery setting is supported (`DEFAULTS`), ignored because Robin does not need it (`_NEEDLESS`), or refused.
"""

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

# Settings that are accepted only with these values.
_FIXED_VALUES: dict[str, list[object]] = {
    "task_serializer": ["json"],
    "result_serializer": ["json"],
    "enable_utc": [True],
    "task_protocol": [2],
}
# Each reason, with the settings that it applies to, as regular expressions separated by spaces.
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
    """Return the reason why Robin ignores a setting, or None if it is not one of the ignored settings."""
    if name in ("broker_transport_options", "result_backend_transport_options"):
        return "Robin keeps its own keys and connections, and has no visibility timeout"
    return next((reason for reason, names in _NEEDLESS.items() if re.fullmatch("|".join(names.split()), name)), None)


class Conf(MutableMapping[str, Any]):
    """The settings of one app, readable as keys or as attributes.

    Assigned values take precedence over those from `config_from_object`, and those over the defaults. The object given
    to `config_from_object` is not read until a setting is needed, since Django's settings may not be ready before then.

    Assigning an attribute changes a setting, so this class writes its own state through `vars(self)`.
    """

    def __init__(self, on_change: Callable[[], None]) -> None:
        vars(self).update(_assigned={}, _source=({}, None, False), _stale=False, _from_source={}, _on_change=on_change)
        vars(self)["_defaults"] = {"beat_schedule": {}}

    def read_from(self, source: object, namespace: str | None, *, silent: bool) -> None:
        """Use `source` for settings that are not assigned. It is read when a setting is next needed."""
        vars(self)["_source"] = (source, namespace, silent)
        self._mark_stale()

    def explicit_settings(self) -> dict[str, Any]:
        """Return the settings that the user has set, without defaults. Read the source first if it is stale."""
        if self._stale:
            vars(self)["_stale"] = False  # first, because importing the source may read a setting
            try:
                vars(self)["_from_source"] = dict(_check_setting(*pair) for pair in _read_settings(*self._source))
            except BaseException:
                vars(self)["_stale"] = True
                raise
            if "django.conf" in sys.modules:  # read the source again after Django's override_settings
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

    __hash__ = object.__hash__  # a mapping has no hash, but Django's signals may need one
    __setattr__ = __setitem__
    __delattr__ = __delitem__


def _is_known(name: str) -> bool:
    return bool(name in DEFAULTS or name in _FIXED_VALUES or why_needless(name))


def _new_name(name: str) -> str:
    """Translate an old upper-case name, such as CELERYD_CONCURRENCY. Any other name is returned unchanged."""
    prefix = next((candidate for candidate in _OLD_PREFIXES if name.startswith(candidate)), None)
    if prefix is None:
        return name
    new = _OLD_PREFIXES[prefix] + name.removeprefix(prefix).lower()
    for candidate in (_OLD_NAMES.get(new, new), f"task_{new}", f"worker_{new}"):
        if _is_known(candidate):
            return candidate
    return new if _CELERY_SETTING_NAME.fullmatch(new) else name


def _check_setting(original_name: str, value: Any) -> tuple[str, Any]:
    """Return the setting's new name and its value, or refuse it. A name that isn't Celery's is allowed."""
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
    """Yield the names and values of the settings in a `config_from_object` source, without the namespace prefix."""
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
    for _, setting, name in sorted(found):  # old names come first, so that new names override them
        yield setting, source[name] if isinstance(source, Mapping) else getattr(source, name)
