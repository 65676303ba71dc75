"""When a cron expression fires, through changes of the clocks. A *tick* is such a moment, in whole epoch seconds."""

import re
import zoneinfo
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from robin.errors import ConfigError
from robin.model import validators
from robin.model.text import nearest, quoted

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = {"minute": 60, "hour": 24, "day of the month": 31, "month": 12, "day of the week": 7, "second": 60}
_OFFSET = re.compile(r"([+-])([01]?[0-9]|2[0-3])(?::?([0-5][0-9]))?")
_SECOND = timedelta(seconds=1)


def zone_of(value: object) -> tuple[str, tzinfo]:
    """A time zone's usual name, and the zone."""
    if isinstance(value, zoneinfo.ZoneInfo):
        value = value.key
    elif isinstance(value, timezone):
        value = datetime.now(value).strftime("%z")
    name = "UTC" if value is None else value.strip() if isinstance(value, str) else ""
    if name.upper() in ("UTC", "Z", "+0000"):
        return "UTC", UTC
    if found := _OFFSET.fullmatch(name):
        sign, hours, minutes = found[1], int(found[2]), int(found[3] or 0)
        offset = timedelta(hours=hours, minutes=minutes)
        return f"{sign}{hours:02}:{minutes:02}", timezone(-offset if sign == "-" else offset)
    if name.lower() in ("localtime", "posixrules"):
        raise ConfigError(f'The time zone {quoted(name)} may differ between hosts. Name one, such as "Europe/Paris".')
    try:
        return name, zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = {each.lower(): each for each in zoneinfo.available_timezones()}
    if usual := known.get(name.lower()):
        return usual, zoneinfo.ZoneInfo(usual)
    advice = f' Did you mean "{known[match]}"?' if "/" in name and (match := nearest(name, known, 0.8)) else ""
    raise ConfigError(f'The time zone {quoted(value)} is not one such as "Europe/Paris", "UTC" or "+05:30".{advice}')


class Schedule:
    """A time of day that happens twice fires once, and one that is skipped fires as the gap ends.

    An expression that fires in every hour goes by elapsed time instead, and so does `*` in the minutes while an hour
    is repeated.
    """

    def __init__(self, expression: object, zone: tzinfo = UTC) -> None:
        from croniter import CroniterError, croniter  # an app with no schedule need not load it

        self.expression = validators.label("A cron expression", _squeezed(expression))
        self.zone = zone
        self._every = self._interval() if self.expression.lower().startswith("@every") else 0
        if self._every:
            return
        fields = self._fields()
        try:
            hours = croniter.expand(" ".join(fields), strict=True)[0][1]
            self._matcher = croniter(" ".join(fields), day_or="&" not in self.expression)
            self._next_match(datetime.now(UTC).replace(tzinfo=None))
        except CroniterError:
            raise self._refusal("names a day that never comes") from None
        self._makes_up = hours != ["*"]
        self._repeats = hours == ["*"] or fields[0].startswith("*")

    def after(self, moment: float) -> int:
        """The first tick that is later than `moment`."""
        start = int(moment // 1)
        if self._every:
            return start - start % self._every + self._every
        tick = self._first(self._wall(start), start)
        again = self._readings(self._wall(start))[1]
        if self._repeats and again > start:  # the clocks are about to go back, and to pass earlier times again
            tick = min(tick, self._first(self._wall(self._change(start, again)) - _SECOND, start))
        return tick

    def latest(self, after: float, until: float) -> int | None:
        """The last tick that is later than `after` and not later than `until`."""
        if (first := self.after(after)) > until:
            return None
        if self.after(first) > until:
            return first
        return first + bisect_left(range(first, int(until) + 1), True, key=lambda moment: self.after(moment) > until)

    def _interval(self) -> int:
        found = re.fullmatch(r"@every ([0-9]{1,8}) ?([smhd])", self.expression.lower())
        if not (found and int(found[1])):
            raise self._refusal("must give a whole number of s, m, h or d, as in @every 90s")
        return int(found[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[found[2]]

    def _fields(self) -> list[str]:
        text = _ALIASES.get(self.expression.lower(), self.expression)
        if text.startswith("@"):
            raise self._refusal(f"is not one of {', '.join(_ALIASES)}")
        if len(fields := text.split()) not in (5, 6):
            raise self._refusal(
                f"has {len(fields)} fields. It takes a minute, hour, day of the month, month and day of the week, "
                "and may end with a second"
            )
        fields[4] = fields[4].removeprefix("&")
        days = f"{fields[2]} {fields[4]}"
        if re.search(r"(?i)\dW|W\d|LW|#|L\d", days) and ("," in days or {fields[2], fields[4]}.isdisjoint("*?")):
            raise self._refusal(
                "has a day with W, # or L and a number, beside other days. Give each an entry of its own"
            )
        return [
            ",".join(self._part(place, name, part) for part in field.split(","))
            for place, (name, field) in enumerate(zip(_FIELDS, fields, strict=False))
        ]

    def _part(self, place: int, name: str, part: str) -> str:
        """One item of a field's list, checked, and in a form that croniter reads as cron does."""
        if part[:1] in ("r", "R"):
            raise self._refusal(f"has a random {name}, on which hosts would not agree. Choose one")
        self._values(place, name, part)
        span, _, step = part.partition("/")
        if step.isdigit() and int(step) > _FIELDS[name]:
            raise self._refusal(f"has a step of {step} in its {name}, but a step starts again after {_FIELDS[name]}")
        first, dash, last = span.partition("-")
        # croniter takes a range whose ends are the same for every value. Only 0-7, Sunday to Sunday, means that.
        same = dash and self._values(place, name, first) == self._values(place, name, last)
        return first if same and not (last == "7" and first.lower() in ("0", "sun")) else part

    def _values(self, place: int, name: str, part: str) -> Any:
        from croniter import croniter

        if part:
            with suppress(ValueError):
                return croniter.expand(" ".join(part if each == place else "*" for each in range(6)))[0][place]
        raise self._refusal(f"has {quoted(part)} for its {name}, which is not one")

    def _refusal(self, problem: str) -> ConfigError:
        return ConfigError(f"The cron expression {quoted(self.expression)} {problem}.")

    def _first(self, wall: datetime, start: int) -> int:
        """The first tick later than `start`, of the times of day after `wall`."""
        while True:
            wall = self._next_match(wall)
            if tick := next((each for each in self._ticks_at(wall) if each > start), None):
                return tick

    def _ticks_at(self, wall: datetime) -> Iterator[int]:
        first, second = self._readings(wall)
        if first <= second:
            yield from (first, second) if self._repeats else (first,)
        elif self._makes_up:
            yield self._change(second, first)

    def _next_match(self, wall: datetime) -> datetime:
        """croniter is given times with no zone, so that the changes of the clocks are decided here."""
        found: datetime = copy(self._matcher).get_next(datetime, wall)
        return found

    def _wall(self, moment: int) -> datetime:
        return datetime.fromtimestamp(moment, self.zone).replace(tzinfo=None, fold=0)

    def _readings(self, wall: datetime) -> tuple[int, int]:
        """The moments that a time of day stands for: the same as a rule, and in reverse order within a gap."""
        first, second = (int(wall.replace(tzinfo=self.zone, fold=fold).timestamp()) for fold in (0, 1))
        return first, second

    def _change(self, before: int, after: int) -> int:
        """The moment between these at which the clocks change."""

        def offset(moment: int) -> timedelta | None:
            return datetime.fromtimestamp(moment, self.zone).utcoffset()

        return before + bisect_left(range(before, after + 1), True, key=lambda each: offset(each) != offset(before))


def _squeezed(expression: object) -> object:
    return " ".join(expression.split()) if isinstance(expression, str) else expression
