"""`celery.canvas`: signatures, and the chains, groups and chords made of them. Each is a dict, as in Celery."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, cast

from robin.integrations.celery import routing
from robin.integrations.celery.apps import current
from robin.integrations.celery.result import AsyncResult, GroupResult
from robin.integrations.celery.task import uuid
from robin.integrations.celery.unsupported import refuse, unsupported_getattr


def _item(name: str) -> Any:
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
        return self._app or next((each.app for each in self._parts()), None) or current()

    task = name = _item("task")
    args, kwargs, options, immutable = _item("args"), _item("kwargs"), _item("options"), _item("immutable")
    id = property(lambda self: self["options"].get("task_id"))

    def set(self, immutable: bool | None = None, **options: Any) -> Self:
        routing.check_options(options, "a signature")
        self["immutable"] = self["immutable"] if immutable is None else immutable
        self["options"].update(options)
        return self

    def clone(self, args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None, **options: Any) -> Self:
        """The new arguments go before its own."""
        other = copy.copy(self)
        other.update(options={name: copy.copy(each) for name, each in self.options.items()}, kwargs=dict(self.kwargs))
        other._set_parts([each.clone() for each in self._parts()])
        if not self.immutable and (args or kwargs):
            other._give(tuple(args or ()), kwargs or {})
        return other.set(**options)

    def replace(self, args: Any = None, kwargs: Any = None, options: Any = None) -> Self:
        other, given = self.clone(), {"args": args, "kwargs": kwargs, "options": options}
        other.update({name: each for name, each in given.items() if each is not None})
        return other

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

    def _give(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self.update(args=(*args, *self.args), kwargs={**self.kwargs, **kwargs})


class _Composite(Signature):
    def __init__(self, *tasks: Any, **options: Any) -> None:
        given = tasks[0] if len(tasks) == 1 and not isinstance(tasks[0], dict) else tasks
        parts = [each for each in map(signature, given) if type(each) is not chain or each.tasks]
        super().__init__(f"celery.{type(self).__name__}", kwargs={"tasks": parts}, **options)

    @property
    def tasks(self) -> list[Signature]:
        return cast(list[Signature], self.kwargs["tasks"])

    @tasks.setter
    def tasks(self, given: Iterable[Signature]) -> None:
        self._set_parts(list(given))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.apply_async(args, kwargs)


class chain(_Composite):
    """Each is given what the one before it returned. As in Celery, a later group of one or none is no group."""

    def __init__(self, *tasks: Any, **options: Any) -> None:
        super().__init__(*tasks, **options)
        later = (each.tasks if type(each) is group and len(each.tasks) < 2 else [each] for each in self.tasks[1:])
        self.tasks = self.tasks[:1] + [each for some in later for each in some]

    def __or__(self, other: Any) -> Any:
        return chain(self, other) if self.options else chain(*self.tasks, other)

    def freeze(self, _id: str | None = None) -> Any:
        if (self.id or _id) and self.tasks:
            self.tasks[-1].set(task_id=self.id or _id)
        result = None
        for each in self.tasks:
            result, before = each.freeze(), result
            _root_of(result).parent = before
        return result

    def _give(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._set_parts([each.clone(args, kwargs) for each in self.tasks[:1]] + self.tasks[1:])


class group(_Composite):
    def __init__(self, *tasks: Any, **options: Any) -> None:
        super().__init__(*tasks, **options)
        self._set_parts(
            [
                inner
                for each in self.tasks
                for inner in (each.tasks if type(each) is group and not each.options else [each])
            ]
        )

    def freeze(self, _id: str | None = None) -> Any:
        self.options["task_id"] = self.id or _id or uuid()
        return GroupResult(self.id, [each.freeze() for each in self.tasks])

    def _give(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._set_parts([each.clone(args, kwargs) for each in self.tasks])


class chord(chain):
    """A group, and then a body that is given the list of its results."""

    def __init__(self, header: Iterable[Any], body: Any = None, **options: Any) -> None:
        super().__init__([header if isinstance(header, group) else group(header), *filter(None, [body])], **options)

    body = property(lambda self: self.tasks[1] if self.tasks[1:] else None)

    def __call__(self, body: Any = None, **options: Any) -> Any:
        whole = self.clone()
        whole._set_parts([whole.tasks[0], signature(body)] if body else whole.tasks)
        return whole.apply_async(**options)

    def __or__(self, other: Any) -> Any:
        return chain(self, other)


def signature(given: Any, *args: Any, **options: Any) -> Signature:
    """From a task, its name, or a signature's dict, Celery's own too."""
    if isinstance(given, Signature):
        return given.clone()
    if not isinstance(given, dict):
        return Signature(given, *args, **options)
    kind, inside, app = given.get("subtask_type"), given.get("kwargs") or {}, options.get("app")
    own = {name: each for name, each in (given.get("options") or {}).items() if name in routing.KNOWN}
    if kind is None:
        return Signature(given["task"], given.get("args"), inside, own, given.get("immutable", False), app)
    if kind not in ("chain", "group", "chord"):
        return refuse(f"A signature of the type {kind}")  # type: ignore[no-any-return]
    if "header" in inside:
        header = inside["header"]
        inside = {"tasks": [header if isinstance(header, dict) else group(header), *filter(None, [inside.get("body")])]}
    made = (group if kind == "group" else chain)([signature(each, app=app) for each in inside["tasks"]], app=app, **own)
    return made.clone(given.get("args")).set(given.get("immutable", False))


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given] if given else []


def leaves(flow: Signature) -> Iterator[Signature]:
    if not flow["subtask_type"]:
        yield flow
    for part in flow._parts():
        yield from leaves(part)


def _root_of(result: Any) -> Any:
    while result.parent is not None:
        result = result.parent
    return result


__getattr__ = unsupported_getattr(__name__)
