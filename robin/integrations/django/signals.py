"""Robin's events as Django signals.

Each event has a signal with `_` in place of the dot: `job.died` is `job_died`. A receiver gets the event's name as
`sender`, and the event's details as keywords.
"""

from typing import Any

from django.dispatch import Signal

from robin import events

event = Signal()
"""A signal that is sent for every event, after the event's own signal."""

_by_name = {value.replace(".", "_"): Signal() for name, value in vars(events).items() if name.isupper()}


def __getattr__(name: str) -> Signal:
    if name not in _by_name:
        raise AttributeError(f"Robin has no event for a signal named {name!r}.")
    return _by_name[name]


def __dir__() -> list[str]:
    return ["event", *_by_name]


def send(name: str, data: dict[str, Any]) -> None:
    """Send an event's own signal, and then `event`. An exception in a receiver is not raised to the caller.

    Args:
        name: The event's name, such as "job.died".
        data: The event's details, which receivers get as keywords.

    Raises:
        KeyError: Robin has no event with this name.
    """
    for signal in (_by_name[name.replace(".", "_")], event):
        signal.send_robust(name, **data)
