"""Robin's pytest plugin. It provides two fixtures, and has no effect on tests that do not use them."""

from collections.abc import Iterator

import pytest

from robin import testing
from robin.app import Robin
from robin.config import loading
from robin.errors import ConfigError
from robin.integrations.app_discovery import find_app


@pytest.fixture(scope="session")
def robin_app() -> Robin:
    """Find the app under test, in the same way as the `robin` command does.

    To test a different app, define your own fixture named `robin_app` in `conftest.py`.

    Returns:
        The project's app.

    Raises:
        ConfigError: No app was found.
    """
    try:
        return find_app(loading.gather())
    except ConfigError as error:
        raise ConfigError(f"{error} In tests, a fixture named robin_app can return it.") from None


@pytest.fixture
def robin_jobs(robin_app: Robin) -> Iterator[testing.FakeJobs]:
    """Put the app in fake mode, on every thread, for one test.

    Args:
        robin_app: The fixture that gives the app.

    Yields:
        A `FakeJobs` with no jobs. Use its `of` to inspect what the test pushed, and its `drain` to run that.
    """
    with testing.fake(robin_app, default=True) as jobs:
        yield jobs
