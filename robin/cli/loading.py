"""Loads the app for a command, and turns its failures into messages."""

import importlib
import os
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import robin
from robin.app import Robin
from robin.cli import flags
from robin.config import loading
from robin.config.loading import ExternalSettings
from robin.errors import RobinError
from robin.integrations.finding import find_app, is_django_project
from robin.model.text import message_of, printable
from robin.supervisor.loaded_app import BootError
from robin.system.signals import Abort

_OWN_CODE = (str(Path(robin.__file__).parent) + os.sep, "<frozen importlib", str(Path(importlib.__file__).parent))


def read_settings(given: Mapping[str, Any], *, server: bool) -> ExternalSettings:
    """Gather the flags, the environment and the file. A directory given as the app is entered first."""
    settings, file = flags.given(given), given.get("config")
    target = settings.get("app") or os.environ.get("ROBIN_APP")
    if target and os.path.isdir(target) and (not target.isidentifier() or not Path(target, "__init__.py").is_file()):
        file = file and os.path.abspath(file)
        settings |= {"pidfile": os.path.abspath(settings["pidfile"])} if "pidfile" in settings else {}
        os.chdir(target)
        return loading.gather(settings, file, server=server, app_from_file=True)
    return loading.gather(settings, file, server=server)


def load_app(outside: ExternalSettings) -> Robin:
    """Import the app and all that it includes."""
    with apps_code():
        return find_app(outside)


def load_client(given: Mapping[str, Any], outside: ExternalSettings | None = None) -> Robin:
    """The app if one is named or this is a Django project. Otherwise a bare one, which has the outside settings."""
    outside = outside or read_settings(given, server=False)
    with apps_code():
        if outside.app or given.get("app") or os.environ.get("ROBIN_APP") or is_django_project(outside):
            return find_app(outside)
    with loading.applied(outside):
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
