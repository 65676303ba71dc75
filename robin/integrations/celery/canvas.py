"""`celery.canvas`: signatures, and the chains, groups and chords made of them. Each is a dict, as in Celery."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, cast

from robin.integrations.celery import routing
from robin.integrations.celery.apps import current
from robin.integrations.celery.result import AsyncResult, GroupResult
from robin.integrations.celery.task import uuid
from robin.integrations.celery.unsupported import refuse, unsupported_getattr


def _key_property(name: str) -> Any:
    return property(lambda self: self[name], lambda self, value: self.__setitem__(name, value))


class Signature(dict[str, Any]):
    def __init__(
        self,
        task: Any = None,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
        immutable: bool = False,
        app: Any = None,
        **more: Any,
    ) -> None:
        self._app = app or getattr(task, "app", None)
        kind = None if type(self) is Signature else type(self).__name__
        super().__init__(
            task=getattr(task, "name", task), args=tuple(args or ()), kwargs=dict(kwargs or {}), options={}
        )
        self.update(subtask_type=kind, immutable=immutable)
        self.set(**{**(options or {}), **more})

    @property
    def app(self) -> Any:
        return self._app or next((part.app for part in self._parts()), None) or current()

    task = name = _key_property("task")
    args, kwargs, options, immutable = (
        _key_property("args"),
        _key_property("kwargs"),
        _key_property("options"),
        _key_property("immutable"),
    )
    id = property(lambda self: self["options"].get("task_id"))

    def set(self, immutable: bool | None = None, **options: Any) -> Self:
        routing.check_options(options, "a signature")
        self["immutable"] = self["immutable"] if immutable is None else immutable
        self["options"].update(options)
        return self

    def clone(self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None, **options: Any) -> Self:
        """The new arguments go before its own."""
        cloned = copy.copy(self)
        cloned.update(
            options={name: copy.copy(value) for name, value in self.options.items()}, kwargs=dict(self.kwargs)
        )
        cloned._set_parts([part.clone() for part in self._parts()])
        if not self.immutable and (args or kwargs):
            cloned._add_arguments(tuple(args or ()), kwargs or {})
        return cloned.set(**options)

    def replace(self, args: Any = None, kwargs: Any = None, options: Any = None) -> Self:
        cloned, changes = self.clone(), {"args": args, "kwargs": kwargs, "options": options}
        cloned.update({name: value for name, value in changes.items() if value is not None})
        return cloned

    def link(self, callback: Any) -> Any:
        self.options["link"] = [*as_list(self.options.get("link")), callback]
        return callback

    def link_error(self, errback: Any) -> Any:
        self.options["link_error"] = [*as_list(self.options.get("link_error")), errback]
        return errback

    def on_error(self, errback: Any) -> Self:
        self.link_error(errback)
        return self

    def freeze(self, _id: str | None = None) -> Any:
        """Give each task its id, and return the result that it will have."""
        self.options["task_id"] = self.id or _id or uuid()
        return AsyncResult(self.id, app=self.app)

    def delay(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply_async(args, kwargs)

    def apply_async(
        self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None, **options: Any
    ) -> Any:
        return self.app._workflows.start(self.clone(args, kwargs, **options))

    def apply(self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None, **options: Any) -> Any:
        return self.app._workflows.apply(self.clone(args, kwargs, **options))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        called = self.clone(args, kwargs)
        return self.app.tasks[self.task](*called.args, **called.kwargs)

    def __or__(self, other: Any) -> Any:
        return chain(self, other) if isinstance(other, Signature) else NotImplemented

    def __ior__(self, other: Any) -> Any:
        return self | other

    def __repr__(self) -> str:
        return f"<{self['subtask_type'] or 'signature'} {self._parts() or self.task}>"

    def _parts(self) -> list["Signature"]:
        return list(self.kwargs["tasks"]) if self["subtask_type"] else []

    def _set_parts(self, parts: list["Signature"]) -> None:
        if self["subtask_type"]:
            self.kwargs["tasks"] = parts

    def _add_arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self.update(args=(*args, *self.args), kwargs={**self.kwargs, **kwargs})


class _Composite(Signature):
    def __init__(self, *tasks: Any, **options: Any) -> None:
        signatures = tasks[0] if len(tasks) == 1 and not isinstance(tasks[0], dict) else tasks
        parts = [part for part in map(signature, signatures) if type(part) is not chain or part.tasks]
        super().__init__(f"celery.{type(self).__name__}", kwargs={"tasks": parts}, **options)

    @property
    def tasks(self) -> list[Signature]:
        return cast(list[Signature], self.kwargs["tasks"])

    @tasks.setter
    def tasks(self, signatures: Iterable[Signature]) -> None:
        self._set_parts(list(signatures))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply_async(args, kwargs)


class chain(_Composite):
    """Each is given what the one before it returned. As in Celery, a later group of one or none is no group."""

    def __init__(self, *tasks: Any, **options: Any) -> None:
        super().__init__(*tasks, **options)
        later_steps = (step.tasks if type(step) is group and len(step.tasks) < 2 else [step] for step in self.tasks[1:])
        self.tasks = self.tasks[:1] + [step for steps in later_steps for step in steps]

    def __or__(self, other: Any) -> Any:
        return chain(self, other) if self.options else chain(*self.tasks, other)

    def freeze(self, _id: str | None = None) -> Any:
        if (self.id or _id) and self.tasks:
            self.tasks[-1].set(task_id=self.id or _id)
        result = None
        for step in self.tasks:
            result, previous = step.freeze(), result
            _root_of(result).parent = previous
        return result

    def _add_arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._set_parts([step.clone(args, kwargs) for step in self.tasks[:1]] + self.tasks[1:])


class group(_Composite):
    def __init__(self, *tasks: Any, **options: Any) -> None:
        super().__init__(*tasks, **options)
        self._set_parts(
            [
                inner
                for member in self.tasks
                for inner in (member.tasks if type(member) is group and not member.options else [member])
            ]
        )

    def freeze(self, _id: str | None = None) -> Any:
        self.options["task_id"] = self.id or _id or uuid()
        return GroupResult(self.id, [member.freeze() for member in self.tasks])

    def _add_arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._set_parts([member.clone(args, kwargs) for member in self.tasks])


class chord(chain):
    """A group, and then a body that is given the list of its results."""

    def __init__(self, header: Iterable[Any], body: Any = None, **options: Any) -> None:
        super().__init__([header if isinstance(header, group) else group(header), *filter(None, [body])], **options)

    body = property(lambda self: self.tasks[1] if self.tasks[1:] else None)

    def __call__(self, body: Any = None, **options: Any) -> Any:
        cloned = self.clone()
        cloned._set_parts([cloned.tasks[0], signature(body)] if body else cloned.tasks)
        return cloned.apply_async(**options)

    def __or__(self, other: Any) -> Any:
        return chain(self, other)


def signature(given: Any, *args: Any, **options: Any) -> Signature:
    """From a task, its name, or a signature's dict, Celery's own too."""
    if isinstance(given, Signature):
        return given.clone()
    if not isinstance(given, dict):
        return Signature(given, *args, **options)
    kind, stored_kwargs, app = given.get("subtask_type"), given.get("kwargs") or {}, options.get("app")
    stored_options = {
        name: value for name, value in (given.get("options") or {}).items() if name in routing.ACCEPTED_OPTIONS
    }
    if kind is None:
        return Signature(
            given["task"], given.get("args"), stored_kwargs, stored_options, given.get("immutable", False), app
        )
    if kind not in ("chain", "group", "chord"):
        return refuse(f"A signature of the type {kind}")  # type: ignore[no-any-return]
    if "header" in stored_kwargs:
        header = stored_kwargs["header"]
        stored_kwargs = {
            "tasks": [header if isinstance(header, dict) else group(header), *filter(None, [stored_kwargs.get("body")])]
        }
    composite = (group if kind == "group" else chain)(
        [signature(part, app=app) for part in stored_kwargs["tasks"]], app=app, **stored_options
    )
    return composite.clone(given.get("args")).set(given.get("immutable", False))


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def leaves(workflow: Signature) -> Iterator[Signature]:
    if not workflow["subtask_type"]:
        yield workflow
    for part in workflow._parts():
        yield from leaves(part)


def _root_of(result: Any) -> Any:
    while result.parent is not None:
        result = result.parent
    return result


__getattr__ = unsupported_getattr(__name__)
