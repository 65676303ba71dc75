"""Queue names, and lists of queues with weights."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from robin import values
from robin.errors import ConfigError
from robin.text import quoted

_NAME = re.compile(r"[^\s*,]{1,200}")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
_weight = values.whole(1, 1_000_000)


class Listed(NamedTuple):
    """A queue in a server's list. If no queue in the list has a weight, the order is strict."""

    name: str
    weight: int | None = None


def queue_name(name: str, value: object) -> str:
    if not (isinstance(value, str) and _NAME.fullmatch(value) and value.isprintable() and not value.isdigit()):
        values.refuse(name, "a name of up to 200 characters with no *, comma or whitespace, and not all digits", value)
    return str.__str__(value)


def queue_list(name: str, value: object) -> tuple[Listed, ...]:
    """Read `"a,3,b"`, `["a,3", "b"]`, `[["a", 3], "b"]` or `{"a": 3, "b": 1}`."""
    listed: dict[str, int | None] = {}
    last = None
    for word in _words(name, value):
        if not _NUMBER.fullmatch(word):
            last = queue_name("A queue", word)
            if last in listed:
                raise ConfigError(f"Queue {quoted(last)} is listed twice; list it once.")
            listed[last] = None
        elif last is None:
            raise ConfigError(f"The weight {word} in {name} follows no queue. Write it after a name: mail,{word}.")
        else:
            listed[last], last = _weight(f"The weight of queue {quoted(last)}", word), None
    return tuple(Listed(*pair) for pair in listed.items())


def _words(name: str, value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, Mapping) and depth < 2:
        for queue, weight in value.items():
            yield queue_name("A queue", queue)
            if weight is not None:
                yield str(_weight(f"The weight of queue {quoted(queue)}", weight))
    elif isinstance(value, list | tuple) and depth < 2:
        for item in value:
            yield from _words(name, item, depth + 1)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield from filter(None, map(str.strip, str(value).split(",")))
    elif value is not None:
        values.refuse(name, 'a list of names, each with an optional weight, such as ["critical,3", "default"]', value)
