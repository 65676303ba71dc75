"""Checks that optional dependencies are installed."""

from importlib.util import find_spec

from robin.errors import MissingExtra


def require(extra: str, *modules: str, by: str) -> None:
    """Raise `MissingExtra` unless the modules are installed. The message names `by`, which needs them, and `extra`."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtra(f"{by} needs {module}. Install robin-jobs[{extra}].")
