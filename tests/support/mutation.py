"""The pytest plugin that takes the place of `conftest.py` in `make mutants`, which runs pytest thousands of times."""

import os

from hypothesis import HealthCheck, Phase, settings

MAX_EXAMPLES = 10
FIXTURES_THAT_NEED_REDIS = {"app", "cluster", "db", "own_cluster", "own_redis", "project", "redis_server"}

# It only matters whether a test fails, so Hypothesis does not look for a smaller example or a second failure.
settings.register_profile(
    "mutation",
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
    report_multiple_bugs=False,
)
settings.load_profile("mutation")


def pytest_configure(config):
    """No test sees the developer's settings, and one that names no Redis finds none."""
    for name in os.environ:
        if name.startswith(("ROBIN_", "REDIS_", "QUEUE")):
            del os.environ[name]
    os.environ["REDIS_URL"] = f"unix://{config.rootpath}/no-redis"


def pytest_collection_modifyitems(config, items):
    """Keep the tests that need no server, and try few examples: a mutant that survives runs all of them."""
    config.hook.pytest_deselected(items=[item for item in items if _needs_redis(item)])
    items[:] = [item for item in items if not _needs_redis(item)]
    for function in {item.function for item in items}:
        own = getattr(function, "_hypothesis_internal_use_settings", None)
        if own and own.max_examples > MAX_EXAMPLES:
            function._hypothesis_internal_use_settings = settings(own, max_examples=MAX_EXAMPLES)


def _needs_redis(item):
    return not FIXTURES_THAT_NEED_REDIS.isdisjoint(item.fixturenames)
