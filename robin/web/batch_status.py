"""An endpoint that reports a batch's progress to anyone who knows its bid."""

import re

from werkzeug import Response
from werkzeug.exceptions import MethodNotAllowed, NotFound

from robin.app import Robin, internals
from robin.errors import BatchNotFound, StoreError
from robin.store.shards import Shard
from robin.web.mountable import Mountable, as_json
from robin.web.request import Request

_PUBLIC_FIELDS = ("bid", "total", "pending", "failures", "complete", "success", "dead", "cancelled")


class BatchStatusApp(Mountable):
    """A WSGI app that reports a batch's progress as JSON, for a progress bar on your own pages.

    Import it as `robin.web.BatchStatus`. `GET /<bid>.json` returns `bid`, `total`, `pending`, `failures`, `complete`,
    `success`, `dead` and `cancelled`, or 404 if there is no such batch. It needs no login, because a bid can't be
    guessed.

    Args:
        app: The app whose batches it reports on.
        shard: The shard that holds the batches, or its name. The default is the app's own Redis.

    Example:
        >>> from werkzeug.test import Client
        >>> from robin.web import BatchStatus
        >>> Client(BatchStatus(app)).get("/0123456789abcdef01234567.json").status_code
        404
    """

    def __init__(self, app: Robin, *, shard: Shard | str | None = None) -> None:
        self._app = app
        self._shard = shard

    def _answer(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            raise MethodNotAllowed
        client, match = internals(self._app).client, re.fullmatch(r"/([0-9a-fF]{24})(\.json)?", request.path)
        try:
            with client.using(client.stores.store_of(self._shard) if self._shard else client.store()):
                status = self._app.batches.get(match[1] if match else "none").status()
        except BatchNotFound:
            raise NotFound("There is no such batch.") from None
        except StoreError:
            return as_json({"error": "Try again later."}, 503)  # the real message would reveal Redis's address
        return as_json({name: getattr(status, name) for name in _PUBLIC_FIELDS})
