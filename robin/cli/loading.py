"""Finds and imports the app."""

import importlib
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import robin
from robin import sources
from robin.app import Robin
from robin.cli import flags
from robin.errors import ConfigError, RobinError
from robin.jobs.naming import locate
from robin.signals import Abort
from robin.sources import Outside
from robin.supervisor.program import BootError
from robin.text import message_of, printable, quoted

_USUAL_FILES = ("jobs.py", "jobs/__init__.py", "tasks.py", "tasks/__init__.py", "app.py", "__init__.py")
_OWN_CODE = (str(Path(robin.__file__).parent) + os.sep, "<frozen importlib", str(Path(importlib.__file__).parent))


def read_settings(given: Mapping[str, Any], *, server: bool) -> Outside:
    """Gather the flags, the environment and the file. A directory given as the app is entered first."""
    settings, file = flags.given(given), given.get("config")
    target = settings.get("app") or os.environ.get("ROBIN_APP")
    if target and os.path.isdir(target) and (not target.isidentifier() or not Path(target, "__init__.py").is_file()):
        file = file and os.path.abspath(file)
        settings |= {"pidfile": os.path.abspath(settings["pidfile"])} if "pidfile" in settings else {}
        os.chdir(target)
        return sources.gather(settings, file, server=server, app_from_file=True)
    return sources.gather(settings, file, server=server)


def load_app(outside: Outside) -> Robin:
    """Import the app and all that it includes."""
    target, _, attribute = (outside.app or _usual_file(Path())).partition(":")
    sys.path.insert(0, os.getcwd())
    with sources.applied(outside):
        app = _app_in(_import(target), attribute)
        with apps_code():
            app._registry.load()
    return app


def load_client(given: Mapping[str, Any]) -> Robin:
    """The app if one is named, and otherwise a bare one, which the environment and the config file point at Redis."""
    outside = read_settings(given, server=False)
    if outside.app or given.get("app") or os.environ.get("ROBIN_APP"):
        return load_app(outside)
    with sources.applied(outside):
        return Robin()


@contextmanager
def apps_code() -> Iterator[None]:
    """Turn whatever the app's code raises into a `BootError` that shows where, without Robin's own frames."""
    try:
        yield
    except (Abort, BootError):
        raise
    except BaseException as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN_CODE)]
        if isinstance(error, RobinError) and not report.stack:
            raise BootError(f"Error: {message_of(error)}") from None
        lines = "".join(report.format()).rstrip().split("\n")
        raise BootError("\n".join(map(printable, lines))) from None


def _usual_file(folder: Path) -> str:
    for name in _USUAL_FILES:
        if (folder / name).is_file():
            return str(folder / name)
    raise ConfigError(
        f"There is no jobs.py, tasks.py or app.py in {quoted(folder.absolute())}. Name the app with -r "
        "(a module, a file or a directory), with ROBIN_APP, or with `app` in the config file."
    )


def _import(target: str) -> ModuleType:
    file, name = None, target
    if target.endswith(".py") or os.sep in target or target == ".":
        file = Path(_usual_file(Path(target)) if os.path.isdir(target) else target).absolute()
        if not file.is_file():
            raise ConfigError(f"Can't load the app: there is no file {quoted(file)}.")
        folder, name = locate(file.parent.resolve() / file.name)
        sys.path.insert(0, str(folder))
    with apps_code():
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


def _app_in(module: ModuleType, attribute: str) -> Robin:
    apps = {name: value for name, value in vars(module).items() if isinstance(value, Robin)}
    if attribute in apps:
        return apps[attribute]
    if not attribute and len(set(apps.values())) == 1:
        return next(iter(apps.values()))
    where = f"The module {quoted(module.__name__)}"
    if not apps:
        raise ConfigError(f"{where} has no app. Add `app = robin.Robin()`, or name the module that has one.")
    choices = " or ".join(f"{module.__name__}:{name}" for name in apps)
    problem = f"has no app named {quoted(attribute)}" if attribute else "has several apps"
    raise ConfigError(f"{where} {problem}. Use -r {choices}.")
