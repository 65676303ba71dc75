"""What Robin does not have is refused by name. `robin celery check` collects the refusals instead."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from robin.errors import Unsupported

PACKAGE = "robin.integrations.celery"

_collected: list[list[str]] = []


def refuse(feature: str, advice: str = "") -> Any:
    """While refusals are collected, this returns a stand-in, so that the import can go on."""
    message = f"{feature} is not supported. {advice}".strip()
    if not _collected:
        raise Unsupported(message)
    _collected[-1].append(message)
    from unittest.mock import MagicMock

    return MagicMock()


@contextmanager
def collect_messages() -> Iterator[list[str]]:
    _collected.append([])
    try:
        yield _collected[-1]
    finally:
        _collected.pop()


def unsupported_getattr(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def module_getattr(name: str) -> Any:
        is_submodule = module in (PACKAGE, f"{PACKAGE}.utils") and find_spec(f"{module}.{name}")
        feature = f"celery{module.removeprefix(PACKAGE)}.{name}"
        if name.startswith("_") or is_submodule or not _collected:
            raise AttributeError(f"{feature} is not supported.")  # `hasattr` must be given nothing else
        return refuse(feature)

    return module_getattr
