"""What the master gets from importing the app: a `LoadedApp`, or a `BootError`."""

from collections.abc import Callable
from dataclasses import dataclass

from robin.config import Config
from robin.supervisor.child import MasterConnection


class BootError(Exception):
    """The app can't boot. The message says why, and may hold a traceback."""


@dataclass(frozen=True, slots=True)
class LoadedApp:
    """The parts of an imported app that the master needs."""

    config: Config
    tag: str  # the app's name in process titles
    exit_margin: float  # the seconds that a child may need to exit, beyond its shutdown timeout
    main: Callable[[MasterConnection], int]  # runs in each child, and returns its exit status
