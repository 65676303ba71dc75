"""Capsules as they are configured: each a set of workers with queues of its own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from robin.errors import ConfigError
from robin.model import queues, validators
from robin.model.queues import Selection
from robin.model.text import quoted, unknown
from robin.model.validators import Check, optional

DEFAULT = "default"
MAX_THREADS = 1000


def concurrency(name: str, value: object) -> int | str:
    """A number of threads, or a range of them such as "5-10"."""
    if not isinstance(value, str) or not re.search(r"\d\s*[-\u2013]", value):
        return int(validators.whole(1, MAX_THREADS)(name, value))
    found = re.fullmatch(r"\s*(\d{1,9})\s*[-\u2013]\s*(\d{1,9})\s*", value)
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= MAX_THREADS):
        validators.refuse(name, f'a range from fewer to more, such as "5-10", within 1 to {MAX_THREADS:,}', value)
    return f"{int(found[1])}-{int(found[2])}"


def bounds(threads: int | str) -> tuple[int, int]:
    """The fewest and the most threads of a checked concurrency."""
    fewest, _, most = str(threads).partition("-")
    return int(fewest), int(most or fewest)


CHECKS: dict[str, Check] = {
    "concurrency": concurrency,
    "async_concurrency": validators.whole(1, 10_000),
    "queues": queues.queue_list,
    "exclude_queues": queues.patterns,
    "min_priority": queues.priority,
    "max_priority": queues.priority,
    "starvation_guard": optional(validators.interval),
}
"""The settings that each capsule has. The app's own are those of the default capsule."""


@dataclass(frozen=True, slots=True)
class CapsuleSettings:
    name: str
    selection: Selection
    concurrency: int | str
    async_concurrency: int
    starvation_guard: float | None


def check_capsule(name: object, settings: object) -> dict[str, Any]:
    where = "capsule " + quoted(validators.word("A capsule's name", name))
    if not isinstance(settings, Mapping):
        validators.refuse(f"The settings of {where}", "a mapping, such as {concurrency: 1, queues: [ledger]}", settings)
    for key in settings.keys() - CHECKS.keys():
        raise ConfigError(f"In {where}: {unknown('setting', key, CHECKS)}")
    return {key: CHECKS[key](f"The {key} of {where}", value) for key, value in settings.items()}


def check_capsules(name: str, value: object) -> Mapping[str, Mapping[str, Any]]:
    if not isinstance(value, Mapping):
        validators.refuse(name, "a mapping from each capsule's name to its settings", value)
    if DEFAULT in value:
        raise ConfigError(f'The capsule "default" takes the top-level settings. Move its own out of {name}.')
    return MappingProxyType({each: check_capsule(each, settings) for each, settings in value.items()})


def check_names(name: str, value: object) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    words = [word.strip() for each in listed for word in str(each).split(",")]
    return tuple(validators.word(f"A capsule's name in {name}", word) for word in words if word)


def resolve(settings: Mapping[str, Any], declared: Mapping[str, Mapping[str, Any]]) -> list[CapsuleSettings]:
    """The capsules that a server runs, from the app's settings and those `declared` in code."""
    own = {key: settings[key] for key in CHECKS}
    given = {DEFAULT: own}
    for name in {**declared, **settings["capsules"]}:
        given[name] = {**own, "queues": (), **declared.get(name, {}), **settings["capsules"].get(name, {})}
    for name in set(settings["only_capsules"]) - given.keys():
        raise ConfigError(unknown("capsule", name, given))
    selections = {name: _selection(name, each) for name, each in given.items()}
    return [
        CapsuleSettings(
            name,
            replace(selections[name], others=tuple(other for key, other in selections.items() if key != name)),
            each["concurrency"],
            each["async_concurrency"],
            each["starvation_guard"],
        )
        for name, each in given.items()
        if name in (settings["only_capsules"] or given)
    ]


def _selection(name: str, settings: Mapping[str, Any]) -> Selection:
    lowest, highest = settings["min_priority"], settings["max_priority"]
    if lowest > highest:
        raise ConfigError(
            f"Capsule {quoted(name)} would take no job: min_priority ({lowest}) is above max_priority ({highest})."
        )
    return Selection(settings["queues"], settings["exclude_queues"], lowest, highest)
