"""The pytest plugin: two fixtures, which do nothing until a test asks for one."""

from collections.abc import Iterator

import pytest

from robin import testing
from robin.app import Robin
from robin.config import loading
from robin.errors import ConfigError
from robin.integrations.finding import find_app


@pytest.fixture(scope="session")
def robin_app() -> Robin:
    """The app that `robin` would find. To use another, define a fixture with this name."""
    try:
        return find_app(loading.gather())
    except ConfigError as error:
        raise ConfigError(f"{error} In tests, a fixture named robin_app can return it.") from None


@pytest.fixture
def robin_jobs(robin_app: Robin) -> Iterator[testing.FakeJobs]:
    """Puts the app in fake mode, on every thread, for one test."""
    with testing.fake(robin_app, default=True) as jobs:
        yield jobs
