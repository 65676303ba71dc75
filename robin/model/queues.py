"""Queue names and patterns, priorities, and which of them a capsule works."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from robin.errors import ConfigError
from robin.model import validators
from robin.model.text import quoted

_NAME = re.compile(r"[^\s*,]{1,200}")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
_weight = validators.whole(1, 1_000_000)

LOWEST, HIGHEST = -100, 100
priority = validators.whole(LOWEST, HIGHEST)


class Listed(NamedTuple):
    """A queue or pattern in a server's list. If no queue in the list has a weight, the order is strict."""

    name: str
    weight: int | None = None


@dataclass(frozen=True, slots=True)
class Selection:
    """The jobs that one capsule takes. `others` are the selections of the app's other capsules."""

    queues: tuple[Listed, ...] = ()
    excluded: tuple[str, ...] = ()
    lowest: int = LOWEST
    highest: int = HIGHEST
    others: tuple["Selection", ...] = ()

    @classmethod
    def restored(cls, state: Mapping[str, Any]) -> "Selection":
        """From the JSON in a heartbeat."""
        queues, others = (Listed(*each) for each in state["queues"]), map(cls.restored, state["others"])
        return cls(tuple(queues), tuple(state["excluded"]), state["lowest"], state["highest"], tuple(others))

    @property
    def names(self) -> list[str]:
        """The queues that are listed by their whole names."""
        return [each.name for each in self.queues if "*" not in each.name]

    def place(self, queue: str, priority: int) -> int | None:
        """Where in the list such a job is taken (0 if there is no list), or None if it is not taken.

        The most exact claim on a queue wins: its name, then a pattern, then "all queues".
        """
        exactness, place = self._claim(queue, priority)
        return (
            place if exactness and all(each._claim(queue, priority)[0] <= exactness for each in self.others) else None
        )

    def _claim(self, queue: str, priority: int) -> tuple[int, int]:
        if not self.lowest <= priority <= self.highest or any(_matches(queue, each) for each in self.excluded):
            return 0, 0
        if not self.queues:
            return 1, 0
        claims = [(2 + (each.name == queue), n) for n, each in enumerate(self.queues) if _matches(queue, each.name)]
        return max(claims, key=lambda claim: claim[0], default=(0, 0))


def _matches(queue: str, pattern: str) -> bool:
    """Only `*` is special."""
    return fnmatchcase(queue, pattern.replace("[", "[[]").replace("?", "[?]")) if "*" in pattern else queue == pattern


def queue_name(name: str, value: object) -> str:
    if not (isinstance(value, str) and _NAME.fullmatch(value) and value.isprintable() and not value.isdigit()):
        validators.refuse(
            name, "a name of up to 200 characters with no *, comma or whitespace, and not all digits", value
        )
    return str.__str__(value)


def _name_or_pattern(value: object) -> str:
    if isinstance(value, str) and _NAME.fullmatch(value.replace("*", "x")) and value.isprintable() and "*" in value:
        return str.__str__(value)
    return queue_name("A queue", value)


def patterns(name: str, value: object) -> tuple[str, ...]:
    """Names and patterns, with no weights."""
    return tuple(map(_name_or_pattern, _words(name, value)))


def queue_list(name: str, value: object) -> tuple[Listed, ...]:
    """Read `"a,3,b"`, `["a,3", "b"]`, `[["a", 3], "b"]` or `{"a": 3, "b": 1}`."""
    listed: dict[str, int | None] = {}
    last = None
    for word in _words(name, value):
        if not _NUMBER.fullmatch(word):
            last = _name_or_pattern(word)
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
            yield _name_or_pattern(queue)
            if weight is not None:
                yield str(_weight(f"The weight of queue {quoted(queue)}", weight))
    elif isinstance(value, list | tuple) and depth < 2:
        for item in value:
            yield from _words(name, item, depth + 1)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield from filter(None, map(str.strip, str(value).split(",")))
    elif value is not None:
        validators.refuse(
            name, 'a list of names, each with an optional weight, such as ["critical,3", "default"]', value
        )
