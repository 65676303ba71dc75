"""Finds the classes that a job's annotations name. They are the only ones that its stored values can refer to."""

import inspect
import re
import sys
import typing
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from robin.jobs.typed import objects
from robin.jobs.typed.objects import ObjectKind
from robin.jobs.typed.scalars import SCALARS

_BUILT_IN_TAGS = {scalar.tag for scalar in SCALARS.values()} | {"$tuple", "$set", "$frozenset", "$dict"}
_BUILT_IN_TAGS |= {f"${objects.PYDANTIC_JSON}"}
_FUNCTION_PREFIX = re.compile(r"^[^[]*<locals>\.")


class KnownClasses(NamedTuple):
    """The classes that one job can be given, or can return.

    Attributes:
        tags: Each class's tag. It has the class's module only if another of them has the same name.
        by_tag: The class and its kind for each tag, with the module and without.
        names_tuple: Whether an annotation is a plain tuple, so that an unknown named tuple can arrive as one.
        unresolved: The annotations that could not be evaluated, such as a name imported under `TYPE_CHECKING`.
    """

    tags: Mapping[type, str]
    by_tag: Mapping[str, tuple[type, ObjectKind]]
    names_tuple: bool = False
    unresolved: tuple[str, ...] = ()

    @classmethod
    def of(cls, declared: Callable[..., Any]) -> "KnownClasses":
        """Search the annotations of a job's function, or of its class's methods, at any depth."""
        search = _Search()
        for function in _functions_of(declared):
            search.add_annotations_of(function, getattr(inspect.unwrap(function), "__globals__", {}), {})
        short = {each: "$" + _FUNCTION_PREFIX.sub("", each.__qualname__) for each in search.kinds}
        full = {each: f"${each.__module__}.{each.__qualname__}" for each in search.kinds}
        uses = Counter([*short.values(), *full.values(), *_BUILT_IN_TAGS])
        spellings = [(each, tag) for names in (full, short) for each, tag in names.items() if uses[tag] == 1]
        by_tag = {tag: (each, search.kinds[each]) for each, tag in spellings}
        return cls(dict(spellings), by_tag, search.names_tuple, tuple(search.unresolved))


NO_CLASSES = KnownClasses({}, {})
"""For a job whose code this process does not have."""


def _functions_of(declared: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    if isinstance(declared, type):
        own_classes = (base for base in declared.__mro__ if not base.__module__.startswith("robin."))
        yield from filter(inspect.isfunction, (each for base in own_classes for each in vars(base).values()))
    else:
        yield declared


def _own_annotations(owner: Any) -> dict[str, Any]:
    if sys.version_info >= (3, 14):  # pragma: no cover - reading them evaluates them, and a name may be undefined
        import annotationlib

        return annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(owner)


class _Search:
    """Follows annotations through unions, containers, aliases and the fields of the classes that it finds."""

    def __init__(self) -> None:
        self.kinds: dict[type, ObjectKind] = {}
        self.names_tuple = False
        self.unresolved: list[str] = []
        self._seen: dict[int, object] = {}

    def add_annotations_of(self, owner: object, module: dict[str, Any], local: dict[str, Any]) -> None:
        """Each annotation is evaluated alone, so that one that can't be does not hide the others."""
        local = {**{each.__name__: each for each in getattr(owner, "__type_params__", ())}, **local}
        for name, annotation in _own_annotations(owner).items():
            try:
                holder = type("Holder", (), {"__annotations__": {name: annotation}})  # only a class may have `Final`
                self._add(typing.get_type_hints(holder, module, local)[name])
            except Exception:  # an annotation can be any expression, and so can the alias that it names
                self.unresolved.append(str(getattr(annotation, "__forward_arg__", annotation)))

    def _add(self, hint: Any) -> None:
        if id(hint) in self._seen:
            return None
        self._seen[id(hint)] = hint
        origin, arguments = get_origin(hint), get_args(hint)
        inner: list[object]
        if origin is Literal:
            inner = [type(each) for each in arguments if isinstance(each, Enum)]
        elif origin is not None:
            inner = [arguments[0]] if origin is Annotated else [origin, *arguments]
        elif isinstance(hint, type):
            return self._add_class(hint)
        else:  # a `NewType`, a `type` alias or a `TypeVar`
            inner = [getattr(hint, name, None) for name in ("__supertype__", "__value__", "__bound__")]
            inner += getattr(hint, "__constraints__", ())
        for each in inner:
            self._add(each)
        return None

    def _add_class(self, cls: Any) -> None:
        self.names_tuple |= cls is tuple
        if kind := objects.kind_of(cls):
            self.kinds[cls] = kind
        if kind is objects.MODEL:
            cls.model_rebuild(raise_errors=False)  # resolves forward references, if no instance has done so yet
            for model_field in cls.model_fields.values():
                self._add(model_field.annotation)
            self._add(cls.__pydantic_generic_metadata__["origin"])  # `Page(...)` fits the annotation `Page[Item]`
        elif kind in (objects.DATACLASS, objects.NAMED_TUPLE) or (issubclass(cls, dict) and hasattr(cls, "__total__")):
            for base in cls.__mro__:
                module = getattr(sys.modules.get(base.__module__), "__dict__", {})
                nested = {name: each for name, each in vars(base).items() if isinstance(each, type)}
                self.add_annotations_of(base, module, {base.__name__: base, **nested})
