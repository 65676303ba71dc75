"""Builds the lists of keyword arguments that `help()` shows for functions that take `**settings` or `**options`."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import ForwardRef, Literal, Union, get_args, get_origin


def describe_keywords(typed_dict: type, docstring: str | None, defaults: Mapping[str, object]) -> str:
    """Describe each key of a `TypedDict` on one line, as `name (type, default X): description`.

    Args:
        typed_dict: Gives the names, their order and their types.
        docstring: Its `Attributes:` section gives the descriptions. Under `python -OO` it is `None`, and the lines
            have no descriptions.
        defaults: The default values, by name. A name that is not in it is shown without a default.

    Returns:
        The lines, each indented by four spaces, with no newline after the last.
    """
    descriptions = read_attributes(docstring or "")
    lines = []
    for name, annotation in typed_dict.__annotations__.items():
        default = f", default {_format_value(defaults[name])}" if name in defaults else ""
        description = f": {descriptions[name]}" if name in descriptions else ""
        lines.append(f"    {name} ({_format_type(annotation)}{default}){description}")
    return "\n".join(lines)


def append_section(function: Callable[..., object], heading: str, lines: str) -> None:
    """Add a section, such as the lines from `describe_keywords`, to the end of a function's docstring."""
    # Before Python 3.13 a docstring keeps its indentation from the source, which the new lines do not have.
    function.__doc__ = f"{inspect.cleandoc(function.__doc__ or '')}\n\n{heading}:\n{lines}".lstrip()


@cache
def read_attributes(docstring: str) -> Mapping[str, str]:
    """Return the descriptions in the `Attributes:` section, by name. One that spans several lines is joined."""
    before, _, section = docstring.partition("Attributes:\n")
    entry_indent = before.rpartition("\n")[2] + "    "
    descriptions: dict[str, str] = {}
    name = ""
    for line in filter(str.strip, section.splitlines()):
        if not line.startswith(entry_indent):
            break
        if name and line.startswith(entry_indent + " "):
            descriptions[name] += " " + line.strip()
        else:
            name, _, description = line.strip().partition(": ")
            descriptions[name] = description
    return descriptions


def _format_value(value: object) -> str:
    return repr(dict(value) if isinstance(value, Mapping) else value)


def _format_type(annotation: object) -> str:
    """Write a type as source code would, with no module names."""
    if annotation is None or annotation is NoneType:
        return "None"
    if isinstance(annotation, type):
        return annotation.__name__
    if isinstance(annotation, UnionType) or (origin := get_origin(annotation)) is Union:
        return " | ".join(map(_format_type, get_args(annotation)))
    if origin is not None:
        arguments = map(repr if origin is Literal else _format_type, get_args(annotation))
        return f"{origin.__name__}[{', '.join(arguments)}]"
    if isinstance(annotation, list):  # the parameters of a Callable
        return f"[{', '.join(map(_format_type, annotation))}]"
    if isinstance(annotation, ForwardRef):
        return annotation.__forward_arg__
    return "..." if annotation is ... else str(annotation)
