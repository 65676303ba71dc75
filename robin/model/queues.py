"""Parses queue names, patterns and priorities, and decides which of them a capsule works."""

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
_check_weight = validators.integer(1, 1_000_000)

LOWEST, HIGHEST = -100, 100
priority = validators.integer(LOWEST, HIGHEST)


class WeightedQueue(NamedTuple):
    """A queue name or pattern in a server's list of queues. If none in the list has a weight, the order is strict."""

    name: str
    weight: int | None = None


@dataclass(frozen=True, slots=True)
class Selection:
    """The queues and priorities that one capsule works.

    Attributes:
        queues: The names and patterns to work. Empty means every queue.
        excluded: The names and patterns not to work.
        lowest: The lowest priority to work.
        highest: The highest priority to work.
        others: The selections of the app's other capsules, which may have a better match for a queue.
    """

    queues: tuple[WeightedQueue, ...] = ()
    excluded: tuple[str, ...] = ()
    lowest: int = LOWEST
    highest: int = HIGHEST
    others: tuple["Selection", ...] = ()

    @classmethod
    def from_json(cls, state: Mapping[str, Any]) -> "Selection":
        """Rebuild a selection from the JSON form that a heartbeat stores."""
        queues, others = (WeightedQueue(*pair) for pair in state["queues"]), map(cls.from_json, state["others"])
        return cls(tuple(queues), tuple(state["excluded"]), state["lowest"], state["highest"], tuple(others))

    @property
    def names(self) -> list[str]:
        """The queues that are listed by name, and not by a pattern."""
        return [listed.name for listed in self.queues if "*" not in listed.name]

    def match_index(self, queue: str, priority: int) -> int | None:
        """Return the index in `queues` of the entry that matches a job, or None if this capsule doesn't work it.

        The index is 0 if `queues` is empty. If several capsules match, the most specific match wins: the queue's name,
        then a pattern, then "every queue". Capsules whose matches are equally specific all work the queue.
        """
        specificity, index = self._best_match(queue, priority)
        return (
            index
            if specificity and all(other._best_match(queue, priority)[0] <= specificity for other in self.others)
            else None
        )

    def _best_match(self, queue: str, priority: int) -> tuple[int, int]:
        """Return `(specificity, index)`. Specificity is 3 for a name, 2 for a pattern, 1 for "all", 0 for no match."""
        if not self.lowest <= priority <= self.highest or any(_matches(queue, name) for name in self.excluded):
            return 0, 0
        if not self.queues:
            return 1, 0
        matches = [
            (2 + (listed.name == queue), index)
            for index, listed in enumerate(self.queues)
            if _matches(queue, listed.name)
        ]
        return max(matches, key=lambda match: match[0], default=(0, 0))


def _matches(queue: str, pattern: str) -> bool:
    """Return whether a queue matches a name or a pattern. `*` is the only wildcard."""
    return fnmatchcase(queue, pattern.replace("[", "[[]").replace("?", "[?]")) if "*" in pattern else queue == pattern


def queue_name(name: str, value: object) -> str:
    """Validate a queue's name. It can't be all digits, which a list of queues would read as a weight."""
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
    """Validate a list of queue names and patterns that has no weights."""
    return tuple(map(_name_or_pattern, _flatten(name, value)))


def queue_list(name: str, value: object) -> tuple[WeightedQueue, ...]:
    """Parse queues with optional weights: `"a,3,b"`, `["a,3", "b"]`, `[["a", 3], "b"]` or `{"a": 3, "b": 1}`."""
    listed: dict[str, int | None] = {}
    last = None
    for word in _flatten(name, value):
        if not _NUMBER.fullmatch(word):
            last = _name_or_pattern(word)
            if last in listed:
                raise ConfigError(f"Queue {quoted(last)} is listed twice; list it once.")
            listed[last] = None
        elif last is None:
            raise ConfigError(f"The weight {word} in {name} follows no queue. Write it after a name: mail,{word}.")
        else:
            listed[last], last = _check_weight(f"The weight of queue {quoted(last)}", word), None
    return tuple(WeightedQueue(*pair) for pair in listed.items())


def _flatten(name: str, value: object, depth: int = 0) -> Iterator[str]:
    """Yield the names and weights in any form of a queue list, in order, as strings."""
    if isinstance(value, Mapping) and depth < 2:
        for queue, weight in value.items():
            yield _name_or_pattern(queue)
            if weight is not None:
                yield str(_check_weight(f"The weight of queue {quoted(queue)}", weight))
    elif isinstance(value, list | tuple) and depth < 2:
        for item in value:
            yield from _flatten(name, item, depth + 1)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield from filter(None, map(str.strip, str(value).split(",")))
    elif value is not None:
        validators.refuse(
            name, 'a list of names, each with an optional weight, such as ["critical,3", "default"]', value
        )
