"""Redis's clock, which decides what is due, expired or leased."""

from robin.store.store import Store


def redis_time(store: Store) -> float:
    """The time in epoch seconds, as the scripts see it."""
    return float(store.run("read_time"))
