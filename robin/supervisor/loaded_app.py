"""What a master is given to run."""

from collections.abc import Callable
from dataclasses import dataclass

from robin.config import Config
from robin.supervisor.child import MasterConnection


class BootError(Exception):
    """The app can't boot. The message says why, and may hold a traceback."""


@dataclass(frozen=True, slots=True)
class LoadedApp:
    """An imported app."""

    config: Config
    tag: str
    exit_margin: float  # how long after its shutdown timeout a child has exited by itself
    main: Callable[[MasterConnection], int]
