"""A batch's counts and state, for anyone who knows its bid."""

import re

from werkzeug import Response
from werkzeug.exceptions import MethodNotAllowed, NotFound

from robin.app import Robin
from robin.errors import BatchNotFound, StoreError
from robin.store.shards import Shard
from robin.web.mountable import Mountable, as_json
from robin.web.request import Request

_SHOWN = ("bid", "total", "pending", "failures", "complete", "success", "dead", "cancelled")


class BatchStatus(Mountable):
    """Answers `GET /<bid>.json`, with no login."""

    def __init__(self, app: Robin, *, shard: Shard | str | None = None) -> None:
        self._app = app
        self._shard = shard

    def _answer(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            raise MethodNotAllowed
        client, found = self._app._client, re.fullmatch(r"/([0-9a-f]{24})(\.json)?", request.path)
        try:
            with client.using(client.stores.find(self._shard)._store() if self._shard else client.store()):
                status = self._app.batches.get(found[1] if found else "none").status()
        except BatchNotFound:
            raise NotFound("There is no such batch.") from None
        except StoreError:
            return as_json({"error": "Try again later."}, 503)  # the error names the server
        return as_json({name: getattr(status, name) for name in _SHOWN})
