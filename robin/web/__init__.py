"""The dashboard, and a batch's status for pages of your own. Each is a WSGI app, with an ASGI one in `.asgi`."""

from robin.system import extras

extras.require("web", "werkzeug", by=__name__)

from robin.web.assets import ASSETS  # noqa: E402
from robin.web.batch_status import BatchStatus  # noqa: E402
from robin.web.dashboard import Dashboard  # noqa: E402
from robin.web.extension import Extension  # noqa: E402
from robin.web.guards import allow_all  # noqa: E402
from robin.web.request import Request  # noqa: E402

__all__ = ["ASSETS", "BatchStatus", "Dashboard", "Extension", "Request", "allow_all"]
