"""How long a failed job waits before its next try."""

import math
import os
import random
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from robin.model import validators
from robin.model.validators import Duration

__all__ = ["Backoff", "constant", "exponential", "linear"]

_WEEK = 7 * 86_400.0
# A job can't seed this one. Asking the system for each number would hand the GIL to another thread.
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


@dataclass(frozen=True, slots=True)
class Backoff:
    """Failure n waits `initial * multiplier ** (n - 1) + step * (n - 1)`, give or take `jitter`, up to `cap`."""

    initial: float
    multiplier: float = 1.0
    step: float = 0.0
    cap: float = _WEEK
    jitter: float = 0.0

    def delay(self, failures: int) -> float:
        """The seconds to wait after failure number `failures`, counted from 1."""
        earlier = failures - 1
        growth = self.multiplier**earlier if earlier * math.log(self.multiplier) < 600 else 1e260
        middle = min(self.initial * growth + self.step * earlier, self.cap)
        return min(middle * _random.uniform(1 - self.jitter, 1 + self.jitter), self.cap)


def exponential(
    initial: Duration = 15, multiplier: float = 1.7, *, cap: Duration = _WEEK, jitter: float = 0.2
) -> Backoff:
    """Wait `initial`, then `multiplier` times longer after each failure."""
    return check("backoff", {"initial": initial, "multiplier": multiplier, "cap": cap, "jitter": jitter})


def linear(step: Duration = 5, *, cap: Duration = _WEEK, jitter: float = 0.0) -> Backoff:
    """Wait `step`, then twice `step`, then three times, and so on."""
    return check("backoff", {"step": step, "initial": step, "cap": cap, "jitter": jitter})


def constant(wait: Duration, *, jitter: float = 0.0) -> Backoff:
    """Wait the same time after every failure."""
    return check("backoff", {"initial": wait, "cap": validators.LONGEST, "jitter": jitter})


def scatter(seconds: float) -> float:
    """Add up to a tenth, and 10 seconds at most, so that jobs that failed together don't return together."""
    return seconds + _random.uniform(0, min(seconds / 10, 10))


def after_limit(count: int, room_in: float | None) -> float:
    """The wait of a job that has been over a limit `count` times. The jitter is wide, since many are at once."""
    return min(max(5.0 * count, room_in or 0.0), 300.0) * _random.uniform(1, 1.25)


def check(name: str, value: Any) -> Backoff:
    """Accept a `Backoff`, or its fields as they stand in a payload or config file."""
    if isinstance(value, Backoff):
        return value
    known = {field.name for field in fields(Backoff)}
    if not (isinstance(value, Mapping) and "initial" in value and known.issuperset(value)):
        validators.refuse(name, "robin.backoff.exponential(...), linear(...) or constant(...)", value)
    checks = {"multiplier": validators.number(1, 1000), "jitter": validators.number(0, 1)}
    return Backoff(
        **{key: checks.get(key, validators.duration)(f"{name}'s {key}", item) for key, item in value.items()}
    )
