"""`celery.Celery`."""

import functools
import importlib
import inspect
import os
import pkgutil
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from robin.app import Robin
from robin.config import loading
from robin.integrations.app_discovery import AppWrapper
from robin.integrations.celery import apps, exceptions, result, server_setup
from robin.integrations.celery.apps import Proxy
from robin.integrations.celery.backend import Backend
from robin.integrations.celery.canvas import Signature, signature
from robin.integrations.celery.conf import Conf
from robin.integrations.celery.request import local_calls
from robin.integrations.celery.result import AsyncResult, GroupResult
from robin.integrations.celery.running import define
from robin.integrations.celery.sending import Sender
from robin.integrations.celery.signals import Signal
from robin.integrations.celery.task import Task
from robin.integrations.celery.unsupported import refuse
from robin.integrations.celery.workflows import Workflows
from robin.model.context import running

_UNSUPPORTED = (
    "worker_main start Worker Beat steps user_options events amqp backend connection connection_for_read "
    "connection_for_write pool producer_pool log loader setup_security"
)


class Celery(AppWrapper):
    """A task is bound to its settings when it is first used, so they may come after its definition."""

    def __init__(
        self,
        main: str | None = None,
        *,
        broker: str | None = None,
        backend: str | None = None,
        set_as_current: bool = True,
        config_source: object = None,
        namespace: str | None = None,
        task_cls: Any = Task,
        **settings: Any,
    ) -> None:
        self.main = main
        self.Task = pkgutil.resolve_name(task_cls) if isinstance(task_cls, str) else task_cls
        self.GroupResult = GroupResult
        self.control = Control(self)
        self.on_configure, self.on_after_configure, self.on_after_finalize = Signal(), Signal(), Signal()
        self._external_settings, self._namespace = loading.current(), namespace
        self._robin: Robin | None = None
        self._configured = self._finalized = False
        self._lock = threading.RLock()
        self._tasks: dict[str, Task] = {}
        self._unbound: dict[str, Callable[[], Task]] = {}
        self._shared_tasks_declared = 0
        self._pending_discoveries: list[Callable[[], None]] = []
        self.conf = Conf(lambda: setattr(self, "_configured", False))
        self._backend = Backend(lambda: self.robin, self.conf)
        self._sender, self._workflows = Sender(self), Workflows(self)
        for name in settings.keys() & {"loader", "amqp", "events", "log", "control", "tasks", "changes"}:
            refuse(f"Celery's argument {name}")
        initial = {
            "broker_url": broker,
            "result_backend": backend or os.environ.get("CELERY_RESULT_BACKEND"),
            **settings,
        }
        self.conf.update({name: value for name, value in initial.items() if value is not None})
        if config_source is not None:
            self.config_from_object(config_source)
        if set_as_current:
            self.set_current()

    @property
    def robin(self) -> Robin:
        """The Robin app that runs it, for the dashboard, the data API, testing and jobs of Robin's own kind."""
        if self._configured and self._robin:
            return self._robin
        with self._lock:
            if self._robin is None:
                with loading.applied(self._external_settings):
                    self._robin = Robin()
                server_setup.connect_signals(self, self._robin)
                self._workflows.define()
            server_setup.configure(self._robin, self.conf)
            self._configured = True
            return self._robin

    @property
    def tasks(self) -> Mapping[str, Task]:
        self._declare_shared_tasks()
        registry = _TaskRegistry(
            {name: task for name in [*self._tasks, *self._unbound] if (task := self._find_task(name))}
        )
        registry.register = self.register_task
        return registry

    @property
    def current_task(self) -> Task | None:
        job, calls = running.get(), local_calls.get()
        return self._find_task(calls[-1][0].name if calls else job.name if job else "")  # type: ignore[attr-defined]

    def set_current(self) -> None:
        apps.current_apps.append(self)

    set_default = set_current

    def config_from_object(
        self, obj: object, silent: bool = False, force: bool = False, namespace: str | None = None
    ) -> None:
        self.conf.read_from(obj, namespace or self._namespace, silent=silent)

    def config_from_envvar(self, variable_name: str, silent: bool = False, force: bool = False) -> None:
        if not (silent or os.environ.get(variable_name)):
            raise exceptions.ImproperlyConfigured(f"The variable {variable_name} must name a module of settings.")
        self.config_from_object(os.environ.get(variable_name) or {}, silent)

    def task(self, function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
        if function is None:
            return lambda target: self.task(target, **options)
        name = self._declare(function, options)
        return _task_proxy(function, lambda: self._find_task(name))

    def register_task(self, task: Any) -> Task:
        instance: Task = task() if isinstance(task, type) else task
        instance.name = instance.name or self._default_task_name(type(instance))
        self._unbound[instance.name] = lambda: instance
        self._find_task(instance.name)
        return instance

    def send_task(
        self, name: str, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None, **options: Any
    ) -> result.AsyncResult:
        return self._sender.send(name, args, kwargs, options)

    def signature(self, *args: Any, **options: Any) -> Signature:
        return signature(*args, **{**options, "app": self})

    def AsyncResult(self, id: str) -> result.AsyncResult:
        return AsyncResult(id, app=self)

    def add_periodic_task(
        self,
        schedule: Any,
        sig: Any,
        args: Sequence[Any] = (),
        kwargs: Any = (),
        name: str | None = None,
        **options: Any,
    ) -> str:
        call = (sig if isinstance(sig, Signature) else self.signature(sig)).clone(args, dict(kwargs), **options)
        if call["subtask_type"]:
            refuse(f"A {call['subtask_type']} as a beat entry", "Start it from a task.")
        argument_reprs = [*map(repr, call.args), *(f"{key}={value!r}" for key, value in call.kwargs.items())]
        name = name or f"{call.task}({', '.join(argument_reprs)})"
        entry = {
            "task": call.task,
            "schedule": schedule,
            "args": call.args,
            "kwargs": call.kwargs,
            "options": call.options,
        }
        self.conf["beat_schedule"][name] = entry
        return name

    def autodiscover_tasks(
        self,
        packages: Iterable[str] | Callable[[], Iterable[str]] | None = None,
        related_name: str | None = "tasks",
        force: bool = False,
    ) -> None:
        """With no packages, they are Django's apps."""

        def discover() -> None:
            for package in (packages() if callable(packages) else packages) or self._django_app_names():
                module = importlib.import_module(package)
                if related_name and hasattr(module, "__path__") and find_spec(f"{package}.{related_name}"):
                    importlib.import_module(f"{package}.{related_name}")

        discover() if force else self._pending_discoveries.append(discover)

    def finalize(self) -> None:
        """Import what holds its tasks, and declare its beat entries."""
        if self._finalized:
            return
        self._finalized = True
        if self._in_django:
            importlib.import_module("django").setup()
            importlib.import_module("robin.integrations.django").install(self.robin, signals=False)
        self.on_configure.send(self)
        self.on_after_configure.send(self, source=self.conf)
        for modules in (self.conf["imports"], self.conf["include"]):
            for module in [modules] if isinstance(modules, str) else modules:
                importlib.import_module(module)
        for discover in self._pending_discoveries:
            discover()
        self.on_after_finalize.send(self)
        list(self.tasks)
        for name, entry in self.conf["beat_schedule"].items():
            server_setup.register_beat_entry(self, name, entry)

    def __getattr__(self, name: str) -> Any:
        if name in _UNSUPPORTED.split():
            return refuse(f"The app's {name}")
        raise AttributeError(f"A Celery app has no attribute {name!r}.")

    def __repr__(self) -> str:
        return f"<Celery {self.main}>"

    @property
    def _in_django(self) -> bool:
        return bool(os.environ.get("DJANGO_SETTINGS_MODULE") and find_spec("django"))

    def _load_robin_app(self) -> Robin:
        self.finalize()
        return self.robin

    def _django_app_names(self) -> list[str]:
        return (
            [
                app_config.name
                for app_config in importlib.import_module("django.apps").apps.get_app_configs()
                if not app_config.name.startswith("robin.")
            ]
            if self._in_django
            else []
        )

    def _default_task_name(self, function: Any) -> str:
        is_script = function.__module__ in ("__main__", "__mp_main__")
        return f"{self.main if is_script and self.main else function.__module__}.{function.__name__}"

    def _declare(self, function: Callable[..., Any], task_options: Mapping[str, Any]) -> str:
        options = dict(task_options)
        name, base, bound = (
            options.pop("name", None) or self._default_task_name(function),
            options.pop("base", None),
            options.pop("bind", False),
        )
        fields = {
            "run": function if bound else staticmethod(function),
            "__doc__": function.__doc__,
            "__module__": function.__module__,
        }
        if name not in self._tasks:
            self._unbound.setdefault(
                name, lambda: type(function.__name__, (base or self.Task,), {**options, **fields, "name": name})()
            )
        return str(name)

    def _declare_shared_tasks(self) -> None:
        with self._lock:
            for declare in apps.shared_tasks[self._shared_tasks_declared :]:
                declare(self)
                self._shared_tasks_declared += 1

    def _find_task(self, name: str) -> Task | None:
        if task := self._tasks.get(name):
            return task
        with self._lock:
            self._declare_shared_tasks()
            if name in self._unbound:
                task = self._unbound[name]()
                task.app = self
                _apply_annotations(task, self.conf["task_annotations"])
                define(task)
                self._tasks[name] = task
                del self._unbound[name]
            return self._tasks.get(name)


class Control:
    def __init__(self, app: Celery) -> None:
        self._app = app

    def revoke(self, task_id: str | Sequence[str], terminate: bool = False, **options: Any) -> None:
        for name in ["terminate"] * terminate + [name for name, value in options.items() if value]:
            refuse(f"The option {name} of revoke", "A running task can check robin.current_job().cancelled.")
        self._app.robin.cancel(*([task_id] if isinstance(task_id, str) else task_id))

    def purge(self) -> int:
        return sum(queue.clear() for queue in self._app.robin.queues.values())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return refuse(f"control.{name}", "Use the data API, through app.robin.")


class _TaskRegistry(dict[str, Task]):
    register: Callable[[Any], Task]

    def __missing__(self, name: str) -> Task:
        raise exceptions.NotRegistered(name)


def shared_task(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A task of every app. What this returns stands for the current app's."""
    if function is None:
        return lambda target: shared_task(target, **options)
    apps.shared_tasks.append(lambda app: app._declare(function, options))
    return _task_proxy(
        function, lambda: (app := apps.current())._find_task(options.get("name") or app._default_task_name(function))
    )


def _task_proxy(function: Callable[..., Any], find: Callable[[], Any]) -> Proxy:
    return Proxy(
        find,
        __wrapped__=function,
        **{name: getattr(function, name) for name in ("__name__", "__qualname__", "__module__", "__doc__")},
    )


def _apply_annotations(task: Task, annotations: Any) -> None:
    for table in annotations if isinstance(annotations, list | tuple) else [annotations] if annotations else ():
        if not isinstance(table, Mapping):
            refuse("An annotation that is not a dict")
            continue
        for name, value in {**table.get(task.name, {}), **table.get("*", {})}.items():
            setattr(task, name, functools.partial(value, task) if inspect.isfunction(value) else value)


current_app: Any = Proxy(apps.current)
current_task: Any = Proxy(lambda: apps.current().current_task)
