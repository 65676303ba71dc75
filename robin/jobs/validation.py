"""The option `validate=True`: uses pydantic to convert arguments and results between their annotated types and JSON."""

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
_Parameter = inspect.Parameter


def require_pydantic(job: str) -> None:
    """Raise `MissingExtra` if pydantic, which the named job needs, is not installed."""
    extras.require("pydantic", "pydantic", by=f"Job {quoted(job)} has validate=True, which")


class Validator:
    """Converts one job's arguments and result. `dump` turns them into plain JSON values, and `load` turns them back.

    A value with no annotation, or with `Any`, is passed through unchanged. Where a method takes `strict`, it is the
    setting `strict_args`.
    """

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
                self._adapters.pop(_RESULT, None)  # that annotation is the constructor's, and not the job's
        except (NameError, PydanticUserError) as error:
            reason = message_of(error).splitlines()[0]
            raise DefinitionError(f"Job {quoted(job)} has an annotation that can't be validated: {reason}") from None
        parameters = inspect.signature(function).parameters.values()
        self._positional_names = [
            parameter.name for parameter in parameters if parameter.kind <= _Parameter.POSITIONAL_OR_KEYWORD
        ]
        self._keyword_names = {
            parameter.name
            for parameter in parameters
            if parameter.kind in (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
        }
        self._name_by_kind = {parameter.kind: parameter.name for parameter in parameters}

    def dump(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], strict: bool | str
    ) -> tuple[list[Any], dict[str, Any]]:
        """Validate the arguments of a push, and convert them to plain JSON values."""
        return self._convert_arguments(lambda name, value: self._dump(name, value, strict), args, kwargs)

    def load(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Convert stored arguments back to their annotated types."""
        return self._convert_arguments(self._load, args, kwargs)

    def dump_default(self, name: str, value: object) -> Any:
        """Convert a parameter's default value as `dump` would. If it is not valid, return it unchanged."""
        with suppress(ArgumentError):
            return self._dump(name, value, strict=False)
        return value

    def dump_result(self, value: object, strict: bool | str) -> Any:
        """Validate the job's return value, and convert it to a plain JSON value."""
        return self._dump(_RESULT, value, strict)

    def load_result(self, value: object) -> Any:
        """Convert a stored result back to the job's return type."""
        return self._load(_RESULT, value)

    def _convert_arguments(
        self, convert: Callable[[str, Any], Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Call `convert(parameter_name, value)` for each argument, including those in `*args` and `**kwargs`."""
        names = self._positional_names + [self._name_by_kind.get(_Parameter.VAR_POSITIONAL, "")] * len(args)
        var_keyword = self._name_by_kind.get(_Parameter.VAR_KEYWORD, "")
        return (
            list(map(convert, names, args)),
            {
                name: convert(name if name in self._keyword_names else var_keyword, value)
                for name, value in kwargs.items()
            },
        )

    def _dump(self, name: str, value: object, strict: bool | str) -> Any:
        """Convert one value. If `strict`, also check that loading it again gives an equal value."""
        if (adapter := self._adapters.get(name)) is None:
            return value
        try:
            checked = adapter.validate_python(value)
            plain = adapter.dump_python(checked, mode="json", by_alias=True, round_trip=True)
        except ValueError as error:
            raise self._validation_error(name, error) from None
        if strict and self._load(name, plain) != checked:
            problem = (
                f"{self._describe(name)} would not come back from JSON unchanged. "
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
            # In JSON mode, even a strict model accepts a date that is given as a string.
            return adapter.validate_json(orjson.dumps(value))
        except (ValueError, orjson.JSONEncodeError) as error:
            raise self._validation_error(name, error) from None

    def _validation_error(self, name: str, error: Exception) -> ArgumentError:
        """Build an error that does not show the value. pydantic's own message does, and the value may be secret."""
        from pydantic import ValidationError

        faults = error.errors() if isinstance(error, ValidationError) else []
        schema = repr(self._adapters[name].core_schema)

        def format_step(step: int | str) -> str:
            """Show a field name or a list index, but hide a dict key, which is the user's data."""
            return str(step) if f"'{step}'" in schema or (isinstance(step, int) and step < 1000) else "*"

        messages = [
            ": ".join(filter(None, (".".join(map(format_step, fault["loc"])), fault["msg"]))) for fault in faults[:5]
        ]
        return ArgumentError(
            f"{self._describe(name)} is not valid: {printable('; '.join(messages) or message_of(error, 200))}."
        )

    def _describe(self, name: str) -> str:
        """Name an argument or the result, for the start of an error message."""
        return f"Job {quoted(self._job)}: {'its result' if name == _RESULT else name}"
