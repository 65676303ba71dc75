"""Robin's events as Django signals: `job.died` is `job_died`, and so on. `event` is sent for them all.

A receiver is given the event's name as `sender`, and its details as keywords.
"""

from typing import Any

from django.dispatch import Signal

from robin import events

event = Signal()
_by_name = {value.replace(".", "_"): Signal() for name, value in vars(events).items() if name.isupper()}


def __getattr__(name: str) -> Signal:
    if name not in _by_name:
        raise AttributeError(f"Robin has no event for a signal named {name!r}.")
    return _by_name[name]


def __dir__() -> list[str]:
    return ["event", *_by_name]


def send(name: str, data: dict[str, Any]) -> None:
    for signal in (_by_name[name.replace(".", "_")], event):
        signal.send_robust(name, **data)
