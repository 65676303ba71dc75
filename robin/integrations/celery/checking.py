"""`robin celery check`: loads an app that still imports Celery, as if it did not, and reads its code."""

import ast
import importlib
import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from robin.config.loading import ExternalSettings
from robin.errors import ConfigError
from robin.integrations import celery
from robin.integrations.celery import apps, routing, serving, unsupported
from robin.integrations.celery.unsupported import PACKAGE, refuse
from robin.integrations.finding import find_app

_OF_RETRY = {"args", "kwargs", "exc", "eta", "countdown", "max_retries", "throw", "queue", "priority"}
_OF_SENDING = {"args", "kwargs", "name", "immutable", "routing_key", *routing.KNOWN}
_KEYWORDS = {"apply_async": _OF_SENDING, "send_task": _OF_SENDING, "retry": _OF_RETRY, "revoke": {"task_id"}}
_ANYONES = ("starmap", "add_to_chord", "send_event", "signature_from_request", "worker_main", "date_done")
_OF_APP = ("backend", "connection", "connection_for_read", "connection_for_write", "steps", "amqp", "events")
_OF_RESULT = ("children", "collect", "then", "graph")
_SENDS = ("delay", "apply_async", "send_task", "AsyncResult")


@dataclass(frozen=True, slots=True)
class Report:
    tasks: int
    beat_entries: int
    unsupported: list[str]
    needless: dict[str, str]


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Has `celery` stand for Robin's package."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        return (
            importlib.util.spec_from_loader(name, self, is_package=True) if name.partition(".")[0] == "celery" else None
        )

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        try:
            sys.modules[name] = importlib.import_module(PACKAGE + name.removeprefix("celery"))
        except ModuleNotFoundError:
            placeholder = refuse(f"The module {name}")
            module.__dict__["__getattr__"] = lambda name: getattr(placeholder, name)


def check(outside: ExternalSettings) -> Report:
    sys.meta_path.insert(0, _Alias())
    with unsupported.collecting() as found:
        robin = find_app(outside)
        app = next((each for each in reversed(apps.made) if each._robin is robin), None)
        if not isinstance(app, celery.Celery):
            raise ConfigError("That is not a Celery app.")
        try:
            robin.cron.verify()
        except ConfigError as error:
            found.append(" ".join(str(error).split("\n")))
        for file in _own_files():
            found += _uses_in(file, {task.name.rpartition(".")[2] for task in app.tasks.values()})
        return Report(len(app.tasks), len(app.conf["beat_schedule"]), list(dict.fromkeys(found)), serving.needless(app))


def _own_files() -> Iterator[Path]:
    """The project's, whether or not the app imports them: a view may send tasks too."""
    for folder, folders, files in os.walk(Path.cwd()):
        folders[:] = sorted(
            each
            for each in folders
            if each[0] != "." and each != "node_modules" and not Path(folder, each, "pyvenv.cfg").exists()
        )
        yield from (Path(folder, each) for each in sorted(files) if each.endswith(".py"))


def _uses_in(file: Path, tasks: set[str]) -> Iterator[str]:
    """What shows only when the code runs."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError, OSError, RecursionError):
        return
    selves = {
        id(each)
        for node in nodes
        if isinstance(node, ast.FunctionDef) and node.name in tasks
        for each in ast.walk(node)
    }
    assigned = [(node.targets[0], _last_name(node.value)) for node in nodes if isinstance(node, ast.Assign)]
    apps = {"current_app", "celery_app", *(_last_name(target) for target, call in assigned if call == "Celery")}
    results = {*_SENDS, *(_last_name(target) for target, call in assigned if call in _SENDS)}
    for node in sorted(nodes, key=lambda node: getattr(node, "lineno", 0)):
        for what in _unsupported(node, tasks | ({"self"} if id(node) in selves else set()), apps, results):
            yield f"{file.relative_to(Path.cwd())}:{getattr(node, 'lineno', 0)}: {what} is not supported."


def _unsupported(node: ast.AST, tasks: set[str], apps: set[str], results: set[str]) -> Iterator[str]:
    if (
        isinstance(node, ast.ImportFrom)
        and (module := node.module or "").partition(".")[0] == "celery"
        and not node.level
    ):
        own = PACKAGE + module.removeprefix("celery")
        yield from (f"{module}.{each.name}" for each in node.names if not _has(own, each.name))
    if isinstance(node, ast.Attribute):
        owner = _last_name(node.value)
        of_task = owner in tasks and node.attr in ("replace", "chunks", "map", "backend")
        of_app = owner in apps and node.attr in _OF_APP
        of_result = owner in results and node.attr in _OF_RESULT
        of_control = owner == "control" and node.attr not in ("revoke", "purge")
        if of_task or of_app or of_result or of_control or node.attr in _ANYONES:
            yield f"{owner}.{node.attr}"
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and (known := _KEYWORDS.get(node.func.attr)):
        for each in node.keywords if node.func.attr != "retry" or _last_name(node.func.value) in tasks else ():
            value, given = getattr(each.value, "value", "unknown"), {one.arg: one.value for one in node.keywords}
            reroutes = each.arg == "routing_key" and ast.dump(each.value) != ast.dump(given.get("queue", node))
            wrong = each.arg not in known or reroutes or (each.arg == "serializer" and value != "json")
            if each.arg and value and wrong:
                yield f"The option {each.arg} of {node.func.attr}"


def _has(module: str, name: str) -> bool:
    try:
        return (
            name == "*"
            or name in vars(importlib.import_module(module))
            or bool(importlib.util.find_spec(f"{module}.{name}"))
        )
    except ModuleNotFoundError:
        return False


def _last_name(node: ast.AST) -> str:
    """Of what it calls, if it is a call."""
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
