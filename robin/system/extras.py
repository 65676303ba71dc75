"""The optional packages."""

from importlib.util import find_spec

from robin.errors import MissingExtra


def require(extra: str, *modules: str, by: str) -> None:
    """Raise `MissingExtra` unless the modules are installed. `by` is what needs them."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtra(f"{by} needs {module}. Install robin-jobs[{extra}].")
