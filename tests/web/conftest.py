from contextlib import ExitStack

import pytest

from robin.web import Dashboard, allow_all
from tests.support.browser import Tab, launched, serving


@pytest.fixture
def visit(app):
    """Opens a tab on a URL, a WSGI app, or by default the test's own dashboard."""
    tabs = []
    with ExitStack() as servers, launched() as browser:

        def start(target=None, **options):
            wsgi = target or Dashboard(app, authorize=allow_all)
            tabs.append(
                Tab(browser, target if isinstance(target, str) else servers.enter_context(serving(wsgi)), **options)
            )
            return tabs[-1]

        yield start
    assert [tab.errors for tab in tabs] == [[]] * len(tabs)
