"""The replacement for `celery.schedules`. Each schedule is converted to one of Robin's cron expressions."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from robin.integrations.celery.unsupported import refuse, unsupported_getattr

_DAY_AND_MONTH_NUMBERS = {
    **{name: number for number, name in enumerate(["sun", "mon", "tue", "wed", "thu", "fri", "sat"])},
    **{
        name: number
        for number, name in enumerate(
            ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1
        )
    },
}
Field = str | int | Iterable[int]
"""One field of a `crontab`: a number, several numbers, or text such as "*/15" or "mon-fri"."""


class crontab:
    """A schedule for `beat_schedule` that fires at given times of the day, in the app's `timezone`.

    Each field is a number, an iterable of numbers, or text such as "*", "*/15", "1,15" or "mon-fri". Unlike in cron, a
    day must match both `day_of_month` and `day_of_week`.

    Args:
        minute: From 0 to 59.
        hour: From 0 to 23.
        day_of_week: From 0 (Sunday) to 6, or English names.
        day_of_month: From 1 to 31.
        month_of_year: From 1 to 12, or English names.
        **others: `app` is accepted, and has no effect.

    Attributes:
        expression: The same schedule as one of Robin's cron expressions.

    Raises:
        ValueError: A field can't be read, or is out of range.
        Unsupported: Any other option was given.

    Example:
        >>> from robin.integrations.celery.schedules import crontab
        >>> crontab(minute=30, hour=7, day_of_week="mon-wed").expression
        '30 7 * * 1,2,3'
    """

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
        fields = [_cron_field(*span) for span in spans]
        fields[4] = "&" * ("*" not in (fields[2], fields[4])) + fields[4]
        self.expression = " ".join(fields)

    @classmethod
    def from_string(cls, text: str) -> "crontab":
        """Make a schedule from a cron line.

        Args:
            text: Five fields, in cron's order: minute, hour, day of the month, month, day of the week.

        Returns:
            The schedule.

        Raises:
            ValueError: There are not five fields, or one of them is not valid.
        """
        minute, hour, day, month, weekday = text.split()
        return cls(minute, hour, weekday, day, month)

    def __repr__(self) -> str:
        return f"<crontab {self.expression}>"


class schedule:
    """A schedule for `beat_schedule` that fires at a fixed interval.

    It fires at each multiple of the interval on the clock. Celery counts from the last run instead.

    Args:
        run_every: A whole number of seconds, at least 1, or the same as a `timedelta`.
        relative: Accepted for compatibility. It has no effect.

    Attributes:
        expression: The same schedule as one of Robin's cron expressions.

    Raises:
        Unsupported: The interval is not a whole number of seconds, or is less than one.

    Example:
        >>> from robin.integrations.celery.schedules import schedule
        >>> schedule(timedelta(minutes=5)).expression
        '@every 300s'
    """

    def __init__(self, run_every: float | timedelta, relative: bool = False) -> None:
        seconds = run_every.total_seconds() if isinstance(run_every, timedelta) else run_every
        if not (isinstance(seconds, int | float) and seconds >= 1 and seconds == int(seconds)):
            refuse(f"The schedule {run_every!r}", "Give a crontab, or a whole number of seconds.")
            seconds = 1
        self.expression = f"@every {int(seconds)}s"


def _cron_field(spec: Field, lowest: int, highest: int) -> str:
    """Convert one `crontab` field to cron's syntax: "*", a step such as "*/15", or a list of numbers."""
    allowed = list(range(lowest, highest + 1))
    if isinstance(spec, str):
        selected = {
            value for part in spec.replace(" ", "").lower().split(",") for value in _expand_range(part, allowed)
        }
    else:
        selected = {spec} if isinstance(spec, int) else set(spec)
    if not selected or not selected <= {*allowed}:
        raise ValueError(f"A crontab's field must be from {lowest} to {highest}, not {spec!r}.")
    steps = (step for step in range(2, len(allowed) // 2 + 1) if lowest == 0 and selected == {*allowed[::step]})
    return (
        "*"
        if selected == {*allowed}
        else next((f"*/{step}" for step in steps if highest > 6), ",".join(map(str, sorted(selected))))
    )


def _expand_range(part: str, allowed: list[int]) -> list[int]:
    """List the values of one item of a field, such as "5", "1-5" or "*/2". A range may wrap around, as in fri-mon."""
    match = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([1-9]\d*))?", part)
    bounds = [
        int(bound) if bound.isdigit() else _DAY_AND_MONTH_NUMBERS.get(bound[:3], -1)
        for bound in filter(None, match.groups()[:2] if match else ["?"])
    ]
    if not match or not {*bounds} <= {*allowed}:
        raise ValueError(f"A crontab can't have {part!r} where it takes {allowed[0]} to {allowed[-1]}.")
    first, last = (allowed.index(bounds[0]), allowed.index(bounds[-1])) if bounds else (0, len(allowed) - 1)
    return (allowed[first:] + allowed[:first])[: (last - first) % len(allowed) + 1 : int(match[3] or 1)]


__getattr__ = unsupported_getattr(__name__)
