"""`celery.schedules`, as cron expressions."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from robin.integrations.celery.unsupported import refuse, unsupported_getattr

_NAMES = {
    **{name: place for place, name in enumerate(["sun", "mon", "tue", "wed", "thu", "fri", "sat"])},
    **{
        name: place
        for place, name in enumerate(
            ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1
        )
    },
}
Field = str | int | Iterable[int]


class crontab:
    """Unlike cron, it fires only on a day that matches both the day of the month and the day of the week."""

    def __init__(
        self,
        minute: Field = "*",
        hour: Field = "*",
        day_of_week: Field = "*",
        day_of_month: Field = "*",
        month_of_year: Field = "*",
        **others: Any,
    ) -> None:
        for name in others.keys() - {"app"}:
            refuse(f"crontab's {name}", "Set the app's timezone.")
        spans = [(minute, 0, 59), (hour, 0, 23), (day_of_month, 1, 31), (month_of_year, 1, 12), (day_of_week, 0, 6)]
        fields = [_field(*each) for each in spans]
        fields[4] = "&" * ("*" not in (fields[2], fields[4])) + fields[4]
        self.expression = " ".join(fields)

    @classmethod
    def from_string(cls, text: str) -> "crontab":
        minute, hour, day, month, weekday = text.split()
        return cls(minute, hour, weekday, day, month)

    def __repr__(self) -> str:
        return f"<crontab {self.expression}>"


class schedule:
    def __init__(self, run_every: float | timedelta, relative: bool = False) -> None:
        seconds = run_every.total_seconds() if isinstance(run_every, timedelta) else run_every
        if not (isinstance(seconds, int | float) and seconds >= 1 and seconds == int(seconds)):
            refuse(f"The schedule {run_every!r}", "Give a crontab, or a whole number of seconds.")
            seconds = 1
        self.expression = f"@every {int(seconds)}s"


def _field(given: Field, lowest: int, highest: int) -> str:
    every = list(range(lowest, highest + 1))
    if isinstance(given, str):
        chosen = {value for part in given.replace(" ", "").lower().split(",") for value in _part(part, every)}
    else:
        chosen = {given} if isinstance(given, int) else set(given)
    if not chosen or not chosen <= {*every}:
        raise ValueError(f"A crontab's field must be from {lowest} to {highest}, not {given!r}.")
    steps = (step for step in range(2, len(every) // 2 + 1) if lowest == 0 and chosen == {*every[::step]})
    return (
        "*"
        if chosen == {*every}
        else next((f"*/{step}" for step in steps if highest > 6), ",".join(map(str, sorted(chosen))))
    )


def _part(part: str, every: list[int]) -> list[int]:
    """A range may wrap round, as in fri-mon."""
    found = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([1-9]\d*))?", part)
    ends = [
        int(each) if each.isdigit() else _NAMES.get(each[:3], -1)
        for each in filter(None, found.groups()[:2] if found else ["?"])
    ]
    if not found or not {*ends} <= {*every}:
        raise ValueError(f"A crontab can't have {part!r} where it takes {every[0]} to {every[-1]}.")
    first, last = (every.index(ends[0]), every.index(ends[-1])) if ends else (0, len(every) - 1)
    return (every[first:] + every[:first])[: (last - first) % len(every) + 1 : int(found[3] or 1)]


__getattr__ = unsupported_getattr(__name__)
