"""`robin celery check`: lists what a Celery project uses that Robin does not support.

It loads the app with `import celery` redirected to Robin, and then searches the project's source code.
"""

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
from robin.integrations.app_discovery import find_app
from robin.integrations.celery import apps, routing, server_setup, unsupported
from robin.integrations.celery.unsupported import PACKAGE, refuse

_RETRY_KEYWORDS = {"args", "kwargs", "exc", "eta", "countdown", "max_retries", "throw", "queue", "priority"}
_SEND_KEYWORDS = {"args", "kwargs", "name", "immutable", "routing_key", *routing.ACCEPTED_OPTIONS}
_SUPPORTED_KEYWORDS = {
    "apply_async": _SEND_KEYWORDS,
    "send_task": _SEND_KEYWORDS,
    "retry": _RETRY_KEYWORDS,
    "revoke": {"task_id"},
}
_UNSUPPORTED_ON_ANY_OBJECT = (
    "starmap",
    "add_to_chord",
    "send_event",
    "signature_from_request",
    "worker_main",
    "date_done",
)
_UNSUPPORTED_ON_APP = (
    "backend",
    "connection",
    "connection_for_read",
    "connection_for_write",
    "steps",
    "amqp",
    "events",
)
_UNSUPPORTED_ON_RESULT = ("children", "collect", "then", "graph")
_CALLS_THAT_RETURN_A_RESULT = ("delay", "apply_async", "send_task", "AsyncResult")


@dataclass(frozen=True, slots=True)
class CheckReport:
    """What the check found. The field names are the keys of the command's JSON output.

    Attributes:
        tasks: How many tasks the app has.
        beat_entries: How many entries its `beat_schedule` has.
        unsupported: A message for each thing that must be changed.
        needless: The settings that Robin ignores, each with the reason.
    """

    tasks: int
    beat_entries: int
    unsupported: list[str]
    needless: dict[str, str]


class _CeleryImportRedirect(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """An import hook that makes `import celery.x` load `robin.integrations.celery.x`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        return (
            importlib.util.spec_from_loader(name, self, is_package=True) if name.partition(".")[0] == "celery" else None
        )

    def exec_module(self, module: ModuleType) -> None:
        """Put Robin's module in place of Celery's. If Robin has none, report that and leave a placeholder."""
        name = module.__name__
        try:
            sys.modules[name] = importlib.import_module(PACKAGE + name.removeprefix("celery"))
        except ModuleNotFoundError:
            placeholder = refuse(f"The module {name}")
            module.__dict__["__getattr__"] = lambda name: getattr(placeholder, name)


def check(external_settings: ExternalSettings) -> CheckReport:
    """Load the Celery app and search the project's code. The import hook stays installed afterwards."""
    sys.meta_path.insert(0, _CeleryImportRedirect())
    with unsupported.collect_messages() as problems:
        robin = find_app(external_settings)
        app = next((candidate for candidate in reversed(apps.current_apps) if candidate._robin is robin), None)
        if not isinstance(app, celery.Celery):
            raise ConfigError("That is not a Celery app.")
        try:
            robin.cron.verify()
        except ConfigError as error:
            problems.append(" ".join(str(error).split("\n")))
        for file in _project_files():
            problems += _unsupported_in_file(file, {task.name.rpartition(".")[2] for task in app.tasks.values()})
        return CheckReport(
            len(app.tasks),
            len(app.conf["beat_schedule"]),
            list(dict.fromkeys(problems)),
            server_setup.needless_settings(app),
        )


def _project_files() -> Iterator[Path]:
    """Yield each Python file under the current directory, except in hidden folders and installed packages.

    Files that the app does not import count too, because code such as a web view may send tasks.
    """
    for folder, subfolders, files in os.walk(Path.cwd()):
        subfolders[:] = sorted(
            name
            for name in subfolders
            if name[0] != "." and name != "node_modules" and not Path(folder, name, "pyvenv.cfg").exists()
        )
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def _unsupported_in_file(file: Path, tasks: set[str]) -> Iterator[str]:
    """Yield a message for each unsupported use in a file. Loading the app does not reveal these."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError, OSError, RecursionError):
        return
    task_body_node_ids = {
        id(child)
        for node in nodes
        if isinstance(node, ast.FunctionDef) and node.name in tasks
        for child in ast.walk(node)
    }
    assigned = [(node.targets[0], _last_name(node.value)) for node in nodes if isinstance(node, ast.Assign)]
    apps = {"current_app", "celery_app", *(_last_name(target) for target, call in assigned if call == "Celery")}
    results = {
        *_CALLS_THAT_RETURN_A_RESULT,
        *(_last_name(target) for target, call in assigned if call in _CALLS_THAT_RETURN_A_RESULT),
    }
    for node in sorted(nodes, key=lambda node: getattr(node, "lineno", 0)):
        for feature in _unsupported_in_node(
            node, tasks | ({"self"} if id(node) in task_body_node_ids else set()), apps, results
        ):
            yield f"{file.relative_to(Path.cwd())}:{getattr(node, 'lineno', 0)}: {feature} is not supported."


def _unsupported_in_node(node: ast.AST, tasks: set[str], apps: set[str], results: set[str]) -> Iterator[str]:
    """Yield the unsupported import, attribute or call options in one syntax node.

    `tasks`, `apps` and `results` are the variable names that probably hold such objects.
    """
    if (
        isinstance(node, ast.ImportFrom)
        and (module := node.module or "").partition(".")[0] == "celery"
        and not node.level
    ):
        robin_module = PACKAGE + module.removeprefix("celery")
        yield from (f"{module}.{alias.name}" for alias in node.names if not _can_import(robin_module, alias.name))
    if isinstance(node, ast.Attribute):
        owner = _last_name(node.value)
        on_task = owner in tasks and node.attr in ("replace", "chunks", "map", "backend")
        on_app = owner in apps and node.attr in _UNSUPPORTED_ON_APP
        on_result = owner in results and node.attr in _UNSUPPORTED_ON_RESULT
        on_control = owner == "control" and node.attr not in ("revoke", "purge")
        if on_task or on_app or on_result or on_control or node.attr in _UNSUPPORTED_ON_ANY_OBJECT:
            yield f"{owner}.{node.attr}"
    if (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and (supported := _SUPPORTED_KEYWORDS.get(node.func.attr))
    ):
        for keyword in node.keywords if node.func.attr != "retry" or _last_name(node.func.value) in tasks else ():
            value, arguments = (
                getattr(keyword.value, "value", "unknown"),
                {other.arg: other.value for other in node.keywords},
            )
            reroutes = keyword.arg == "routing_key" and ast.dump(keyword.value) != ast.dump(
                arguments.get("queue", node)
            )
            is_unsupported = (
                keyword.arg not in supported or reroutes or (keyword.arg == "serializer" and value != "json")
            )
            if keyword.arg and value and is_unsupported:
                yield f"The option {keyword.arg} of {node.func.attr}"


def _can_import(module: str, name: str) -> bool:
    """Whether `from module import name` would work."""
    try:
        return (
            name == "*"
            or name in vars(importlib.import_module(module))
            or bool(importlib.util.find_spec(f"{module}.{name}"))
        )
    except ModuleNotFoundError:
        return False


def _last_name(node: ast.AST) -> str:
    """Return the last name in an expression: "c" for both `a.b.c` and `a.b.c()`."""
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
