"""Live updates as Server-Sent Events. Each open stream holds one of the web server's threads."""

import threading
import time
from collections.abc import Callable, Iterator

from werkzeug import Response
from werkzeug.exceptions import TooManyRequests

from robin.model import validators
from robin.web.mountable import as_json
from robin.web.request import Request

LIFETIME = 30.0  # some servers never say that a client has gone; a browser opens the next by itself
_interval = validators.number(1, LIFETIME)


class Streams:
    def __init__(self, most: int) -> None:
        self._room = threading.BoundedSemaphore(most)

    def open(self, request: Request, read: Callable[[], object]) -> Response:
        interval, first = _interval("interval", request.args.get("interval", 2)), read()
        if not self._room.acquire(blocking=False):
            raise TooManyRequests("Too many streams are open. Poll instead.")
        response = Response(_events(first, read, interval), mimetype="text/event-stream")
        response.headers["X-Accel-Buffering"] = "no"
        response.call_on_close(self._room.release)
        return response


def _events(value: object, read: Callable[[], object], interval: float) -> Iterator[bytes]:
    """An error ends the stream, and the request for the next one is then answered with it."""
    end = time.monotonic() + LIFETIME
    while True:
        yield b"retry: 500\ndata: %b\n\n" % as_json(value).get_data()
        time.sleep(interval)
        if time.monotonic() >= end:
            return
        try:
            value = read()
        except Exception:
            return
