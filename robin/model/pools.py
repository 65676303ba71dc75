"""The names of a swarm's pools and children, and which of them this process is."""

DEFAULT_POOL = "default"
SERVICE_POOL = ""
"""Stands for the pool of the service child, which runs no job and is in none."""
SERVICE_SLOT = 1_000_000
"""Beyond every other slot, so that a master of the first release takes the service child for one too many."""

_current_pool: str | None = None
_current_slot: int | None = None


def current_pool() -> str | None:
    """Return the name of the pool whose child this process is.

    Returns:
        The name, which is `"default"` in a swarm with no `pools`. It is `None` outside a swarm's children, and in the
        service child, which runs no job.

    Example:
        >>> @app.on("startup")
        ... def load_model() -> None:
        ...     if robin.current_pool() == "video":
        ...         print("Loading the model")
    """
    return _current_pool


def current_slot() -> int | None:
    """Return this child's number in its swarm, counted from 1, or `None` where `current_pool` does."""
    return _current_slot


def set_current_pool(name: str, slot: int) -> None:
    """Record which pool this process has joined, and as which child."""
    global _current_pool, _current_slot
    _current_pool, _current_slot = name, slot


def range_text(minimum: int, maximum: int) -> str:
    """A count as the settings spell it: "4" or "2-8"."""
    return str(minimum) if minimum == maximum else f"{minimum}-{maximum}"


def child_name(slot: int, pool: str) -> str:
    """What the log calls a child: "child 2", "child 4 (video)" or "the service child"."""
    if pool == SERVICE_POOL:
        return "the service child"
    return f"child {slot}" if pool == DEFAULT_POOL else f"child {slot} ({pool})"
