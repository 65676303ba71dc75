"""Finds and imports the user's app: the one named with `-r`, a Django project's, or one in a file like jobs.py."""

import importlib
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from robin.app import Robin, internals
from robin.config import loading
from robin.config.loading import ExternalSettings
from robin.errors import ConfigError
from robin.jobs.naming import locate
from robin.model.text import quoted
from robin.system import extras

DJANGO_APP = "robin.integrations.django"
_DEFAULT_FILES = ("jobs.py", "jobs/__init__.py", "tasks.py", "tasks/__init__.py", "app.py", "__init__.py")
_SETTINGS_LINE = re.compile(r"""^[^#\n]*["']DJANGO_SETTINGS_MODULE["']\s*(?:,|\]\s*=)\s*["']([\w.]+)["']""", re.M)


class AppWrapper(ABC):
    """The base class for an app object of another framework that has a `Robin` inside it, such as `Celery`."""

    _robin: Robin | None

    @abstractmethod
    def _load_robin_app(self) -> Robin:
        """Return the `Robin` inside, after registering all its jobs and cron entries."""


def find_app(external_settings: ExternalSettings) -> Robin:
    """Import the app and the modules that it includes, and return it. Raise `ConfigError` if it can't be found."""
    with loading.applied(external_settings):
        module, attribute = _import_target(external_settings)
        app: Robin = module.app if module.__name__ == DJANGO_APP else _app_in_module(module, attribute)
        internals(app).registry.load()
    return app


def find_celery_app(external_settings: ExternalSettings) -> Any:
    """Import what `find_app` would, and return it if it is a real Celery app, with any transport. Otherwise `None`."""
    sys.path.insert(0, os.getcwd())
    with loading.applied(external_settings):
        if not (has_app(external_settings) or _django_celery_module(robin_is_installed=False)):
            return None
        module, attribute = _import_target(external_settings)
        return _celery_app_to_serve(module, attribute, _own_apps_in(module))


def _import_target(external_settings: ExternalSettings) -> tuple[ModuleType, str]:
    """Import the app's module. Return it, and the app's name in it if that was given."""
    sys.path.insert(0, os.getcwd())
    if in_django := is_django_project(external_settings):
        os.environ["DJANGO_SETTINGS_MODULE"] = str(django_settings())
        importlib.import_module("django").setup()
    name = external_settings.app or _django_celery_module(in_django)
    target, attribute = _split(name or (DJANGO_APP if in_django else _find_default_file(Path())))
    return _import(target), attribute


def has_app(external_settings: ExternalSettings) -> bool:
    """Whether there is an app for `find_app` to try. The app itself is not imported."""
    return bool(
        external_settings.app or is_django_project(external_settings) or any(map(os.path.isfile, _DEFAULT_FILES))
    )


def django_settings() -> str | None:
    """Return the name of Django's settings module, from the environment or from `manage.py`, or None."""
    manage = Path("manage.py")
    match = manage.is_file() and _SETTINGS_LINE.search(manage.read_text("utf-8-sig", errors="replace"))
    return os.environ.get("DJANGO_SETTINGS_MODULE") or (match[1] if match else None)


def is_django_project(external_settings: ExternalSettings) -> bool:
    """Whether this is a Django project that has Robin in `INSTALLED_APPS`.

    If the user named an app, `manage.py` is not consulted, because that app may choose its own settings module.
    """
    name = (
        os.environ.get("DJANGO_SETTINGS_MODULE")
        if external_settings.app not in (None, DJANGO_APP)
        else django_settings()
    )
    if not name or find_spec("django") is None:
        return False
    from django.conf import Settings

    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    return any(installed.startswith(DJANGO_APP) for installed in getattr(Settings(name), "INSTALLED_APPS", ()))


def _django_celery_module(robin_is_installed: bool) -> str | None:
    """Return the module `celery` of a Django project's package, if it has a Celery app that sends tasks to Robin."""
    if not (settings := django_settings()) or not Path(package := settings.partition(".")[0], "celery.py").is_file():
        return None
    if not robin_is_installed and any(map(os.path.isfile, _DEFAULT_FILES)):
        return None
    celery = celery_app_in(importlib.import_module(f"{package}.celery"))
    return f"{package}.celery" if celery and "robin" in str(celery.conf.broker_transport) else None


def _split(name: str) -> tuple[str, str]:
    """Split "module:attribute". The colon of a drive, as in C:/shop/jobs.py, is part of the path."""
    target, colon, attribute = name.rpartition(":")
    return (target, attribute) if colon and not re.search(r"[/\\]", attribute) else (name, "")


def _find_default_file(folder: Path) -> str:
    """Return the first of the default files that exists in a folder, or raise `ConfigError` with advice."""
    for name in _DEFAULT_FILES:
        if (folder / name).is_file():
            return str(folder / name)
    if django_settings():
        extras.require("django", "django", by="This Django project")
        raise ConfigError(f'Add "{DJANGO_APP}" to INSTALLED_APPS, or name the app with -r.')
    raise ConfigError(
        f"There is no jobs.py, tasks.py or app.py in {quoted(folder.absolute())}. Name the app with -r "
        "(a module, a file or a directory), with ROBIN_APP, or with `app` in the config file."
    )


def _import(target: str) -> ModuleType:
    """Import a module that is given by its dotted name, its file or its directory."""
    file, name = None, target
    if target.endswith(".py") or "/" in target or os.sep in target or target == ".":
        file = Path(_find_default_file(Path(target)) if os.path.isdir(target) else target).absolute()
        if not file.is_file():
            raise ConfigError(f"Can't load the app: there is no file {quoted(file)}.")
        folder, name = locate(file.parent.resolve() / file.name)
        sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise ConfigError(
            f"Can't load the app: there is no module {quoted(error.name)} in {quoted(os.getcwd())} or installed."
        ) from None
    if file and not (getattr(module, "__file__", None) and file.samefile(str(module.__file__))):
        raise ConfigError(f"Can't load {quoted(file)}: Python already has a module {quoted(name)}. Rename the file.")
    return module


def _own_apps_in(module: ModuleType) -> dict[str, Any]:
    """Return a module's Robin apps and wrappers, by name. A wrapper and its `Robin` count as one app."""
    apps = {name: value for name, value in vars(module).items() if issubclass(type(value), Robin | AppWrapper)}
    wrappers = {app._robin: app for app in apps.values() if isinstance(app, AppWrapper)}
    return {name: wrappers.get(app, app) for name, app in apps.items()}


def _app_in_module(module: ModuleType, attribute: str) -> Robin:
    """Return the app named `attribute`, or the module's only app."""
    apps = _own_apps_in(module)
    if celery := _celery_app_to_serve(module, attribute, apps):
        from robin.integrations.kombu.worker import Worker

        return Worker.of(celery).load()
    if attribute in apps or (not attribute and len(set(apps.values())) == 1):
        found = apps.get(attribute) or next(iter(apps.values()))
        return found if isinstance(found, Robin) else cast(AppWrapper, found)._load_robin_app()
    where = f"The module {quoted(module.__name__)}"
    if not apps:
        raise ConfigError(f"{where} has no app. Add `app = robin.Robin()`, or name the module that has one.")
    choices = " or ".join(f"{module.__name__}:{name}" for name in apps)
    problem = f"has no app named {quoted(attribute)}" if attribute else "has several apps"
    raise ConfigError(f"{where} {problem}. Use -r {choices}.")


def _celery_app_to_serve(module: ModuleType, attribute: str, apps: Mapping[str, object]) -> Any:
    """Return the real Celery app that the module stands for, or `None`. `apps` are its apps of other kinds.

    A module may use Celery beside a Robin app of its own. It then stands for that one, unless Celery's is named.
    """
    others = {name: app for name, app in apps.items() if name == attribute or not attribute}
    celery = celery_app_in(module, "" if others else attribute, look_inside=not apps)
    own = getattr(vars(celery).get("_robin_worker"), "robin", None) if celery else None
    return celery if all(app is own for app in others.values()) else None


def celery_app_in(module: ModuleType, attribute: str = "", *, look_inside: bool = True) -> Any:
    """Return the real Celery app that `celery -A` would find in a module, or `None`.

    That is its `attribute`, `app` or `celery`, or else any. With `look_inside`, a package's module `celery` counts too.
    """
    celery_class = getattr(sys.modules.get("celery.app.base"), "Celery", ())
    apps = {name: value for name, value in vars(module).items() if issubclass(type(value), celery_class)}
    if attribute or apps:
        return apps.get(attribute) if attribute else apps.get("app") or apps.get("celery") or next(iter(apps.values()))
    if look_inside and hasattr(module, "__path__") and find_spec(f"{module.__name__}.celery"):
        return celery_app_in(importlib.import_module(f"{module.__name__}.celery"), look_inside=False)
    return None
