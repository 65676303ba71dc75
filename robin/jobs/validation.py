"""`validate=True`: converts a job's arguments and result between their annotations and plain JSON, with pydantic."""

import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, get_type_hints

import orjson

from robin.errors import ArgumentError, DefinitionError
from robin.logs import log
from robin.model.text import message_of, printable, quoted
from robin.system import extras

_RESULT = "return"
_Kind = inspect.Parameter


def require_pydantic(job: str) -> None:
    extras.require("pydantic", "pydantic", by=f"Job {quoted(job)} has validate=True, which")


class Validator:
    """A value with no annotation, or with `Any`, is left to the usual rules for arguments."""

    def __init__(self, job: str, function: Callable[..., Any]) -> None:
        require_pydantic(job)
        from pydantic import PydanticUserError, TypeAdapter

        self._job = job
        is_class = isinstance(function, type)
        try:
            annotated = inspect.getattr_static(function, "__init__") if is_class else function
            hints = get_type_hints(annotated, include_extras=True)
            self._adapters = {name: TypeAdapter(hint) for name, hint in hints.items() if hint is not Any}
            if is_class:
                self._adapters.pop(_RESULT, None)  # a constructor's says nothing of the job's result
        except (NameError, PydanticUserError) as error:
            reason = message_of(error).splitlines()[0]
            raise DefinitionError(f"Job {quoted(job)} has an annotation that can't be validated: {reason}") from None
        parameters = inspect.signature(function).parameters.values()
        self._positional = [each.name for each in parameters if each.kind <= _Kind.POSITIONAL_OR_KEYWORD]
        self._named = {
            each.name for each in parameters if each.kind in (_Kind.POSITIONAL_OR_KEYWORD, _Kind.KEYWORD_ONLY)
        }
        self._rest = {each.kind: each.name for each in parameters}

    def dump(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], strict: bool | str
    ) -> tuple[list[Any], dict[str, Any]]:
        return self._each(lambda name, value: self._dump(name, value, strict), args, kwargs)

    def load(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        return self._each(self._load, args, kwargs)

    def dump_default(self, name: str, value: object) -> Any:
        """A parameter's default as it would travel, if it could."""
        with suppress(ArgumentError):
            return self._dump(name, value, strict=False)
        return value

    def dump_result(self, value: object, strict: bool | str) -> Any:
        return self._dump(_RESULT, value, strict)

    def load_result(self, value: object) -> Any:
        return self._load(_RESULT, value)

    def _each(
        self, convert: Callable[[str, Any], Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        names = self._positional + [self._rest.get(_Kind.VAR_POSITIONAL, "")] * len(args)
        other = self._rest.get(_Kind.VAR_KEYWORD, "")
        return (
            list(map(convert, names, args)),
            {name: convert(name if name in self._named else other, value) for name, value in kwargs.items()},
        )

    def _dump(self, name: str, value: object, strict: bool | str) -> Any:
        if (adapter := self._adapters.get(name)) is None:
            return value
        try:
            checked = adapter.validate_python(value)
            plain = adapter.dump_python(checked, mode="json", by_alias=True, round_trip=True)
        except ValueError as error:
            raise self._refusal(name, error) from None
        if strict and self._load(name, plain) != checked:
            problem = (
                f"{self._subject(name)} would not come back from JSON unchanged. "
                "It may hold a secret type, a subclass, an excluded field, or NaN."
            )
            if strict is True:
                raise ArgumentError(problem)
            log(logging.WARNING, problem)
        return plain

    def _load(self, name: str, value: object) -> Any:
        if (adapter := self._adapters.get(name)) is None:
            return value
        try:
            return adapter.validate_json(orjson.dumps(value))  # as JSON, where strict models take a date as text
        except (ValueError, orjson.JSONEncodeError) as error:
            raise self._refusal(name, error) from None

    def _refusal(self, name: str, error: Exception) -> ArgumentError:
        """pydantic's own message quotes the value, which may be secret."""
        from pydantic import ValidationError

        faults = error.errors() if isinstance(error, ValidationError) else []
        schema = repr(self._adapters[name].core_schema)

        def shown(step: int | str) -> str:
            """A field's name is the code's, and a dict's key is data."""
            return str(step) if f"'{step}'" in schema or (isinstance(step, int) and step < 1000) else "*"

        said = [": ".join(filter(None, (".".join(map(shown, each["loc"])), each["msg"]))) for each in faults[:5]]
        return ArgumentError(
            f"{self._subject(name)} is not valid: {printable('; '.join(said) or message_of(error, 200))}."
        )

    def _subject(self, name: str) -> str:
        return f"Job {quoted(self._job)}: {'its result' if name == _RESULT else name}"
