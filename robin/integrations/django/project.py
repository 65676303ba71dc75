"""Creates the project's app from the Django setting `ROBIN`, and connects an app to Django."""

import functools
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, Literal

from asgiref.sync import async_to_sync
from django.conf import settings

from robin.app import Robin, internals
from robin.config.settings import SETTINGS
from robin.errors import ConfigError
from robin.integrations.django import connections, signals, transactions
from robin.integrations.django.outbox import OutboxDeferrer
from robin.model import validators
from robin.model.text import quoted, unknown_name_message

_DJANGO_ONLY_SETTINGS = ("include", "outbox_databases", "signals", "transactional_push")


@functools.cache
def get_app() -> Robin:
    """Return the project's app. The first call creates it."""
    try:
        robin_settings = _normalize_settings(getattr(settings, "ROBIN", {}))
        checks = {"signals": validators.flag, "transactional_push": _check_mode, "outbox_databases": validators.labels}
        flags: dict[str, Any] = {
            name: checks[name](name, robin_settings.pop(name)) for name in robin_settings.keys() & checks.keys()
        }
        app = Robin(**robin_settings)
        install(app, **flags)
    except ConfigError as error:
        raise ConfigError(f"In the setting ROBIN: {error}") from None
    return app


def install(
    app: Robin,
    *,
    transactional_push: bool | Literal["outbox"] = False,
    signals: bool = True,
    outbox_databases: Sequence[str] = ("default",),
) -> None:
    """Connect an app that you created yourself to Django. The project's `app` is already connected.

    Jobs then get working database connections, as web requests do, and no connection is shared across a fork.

    Args:
        app: The app to connect.
        transactional_push: Whether a job pushed inside `atomic` waits for the commit, and is dropped on a rollback.
            With `"outbox"`, it waits as a row in that transaction, so it survives a crash or an outage of Redis.
        signals: Whether to send the app's events as Django signals.
        outbox_databases: The aliases of the databases that have an outbox.

    Raises:
        ConfigError: `transactional_push` is set, and the app already has another `push_deferrer`. Or one of
            `outbox_databases` is not in the setting `DATABASES`.

    Example:
        >>> from robin.integrations.django import install
        >>> install(app, transactional_push=True)
    """
    if isinstance(transactional_push, str):
        transactional_push = _check_mode("transactional_push", transactional_push)
    app.server_middleware(connections.refresh_connections, applies=connections.on_thread)
    app.server_middleware(connections.isolate_async_connections, applies=connections.on_server)
    internals(app).hooks.add("loaded", connections.close_all)
    app._await_in_tests = async_to_sync(_await_coroutine)  # so that an async job sees the test's transaction
    if signals:
        app.on_event(_send_signal)
    if transactional_push:
        deferrer = app.config.push_deferrer
        if deferrer not in (None, transactions.defer) and not isinstance(deferrer, OutboxDeferrer):
            raise ConfigError("transactional_push is a push_deferrer, and an app has only one. Set one or the other.")
        app.config.push_deferrer = (
            OutboxDeferrer(app, _check_aliases(outbox_databases))
            if transactional_push == "outbox"
            else transactions.defer
        )
        internals(app).client.new_commit_flag = transactions.new_commit_flag


def _check_mode(name: str, value: object) -> bool | Literal["outbox"]:
    return "outbox" if value == "outbox" else validators.flag(f'{name}, if not "outbox",', value)


def _check_aliases(given: Sequence[str]) -> Sequence[str]:
    if not (aliases := validators.labels("outbox_databases", given)):
        raise ConfigError("outbox_databases needs at least one alias.")
    for alias in set(aliases) - set(settings.DATABASES):
        raise ConfigError(unknown_name_message("database", alias, settings.DATABASES))
    return aliases


def _send_signal(name: str, data: dict[str, Any]) -> None:
    signals.send(name, data)


async def _await_coroutine(coroutine: Coroutine[Any, Any, Any]) -> Any:
    return await coroutine


def _normalize_settings(setting: object) -> dict[str, Any]:
    """Check the keys of the `ROBIN` setting, and make them lower case. Django's convention is upper case."""
    if not isinstance(setting, Mapping):
        raise ConfigError(f'It must be a dict, such as {{"url": "redis://host"}}, not a {type(setting).__name__}.')
    normalized = {}
    for key, value in setting.items():
        if (name := str(key).lower()) not in SETTINGS and name not in _DJANGO_ONLY_SETTINGS:
            raise ConfigError(unknown_name_message("setting", key, [*SETTINGS, *_DJANGO_ONLY_SETTINGS]))
        if name in normalized:
            raise ConfigError(f"{quoted(name)} is set twice; keep one.")
        normalized[name] = value
    return normalized
