"""The web dashboard, and an endpoint that reports a batch's progress to your own pages.

`Dashboard` and `BatchStatus` are WSGI apps. Each has an ASGI version in its `asgi` attribute.
"""

from robin.system import extras

extras.require("web", "werkzeug", by=__name__)

from robin.web.assets import ASSETS  # noqa: E402
from robin.web.batch_status import BatchStatusApp  # noqa: E402
from robin.web.dashboard import Dashboard  # noqa: E402
from robin.web.extension import Extension  # noqa: E402
from robin.web.guards import allow_all  # noqa: E402
from robin.web.request import Request  # noqa: E402

BatchStatus = BatchStatusApp  # the public name; `robin.BatchStatus` is a different class, which holds the counts

__all__ = ["ASSETS", "BatchStatus", "Dashboard", "Extension", "Request", "allow_all"]
