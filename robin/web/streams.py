"""Live updates as Server-Sent Events. Each open stream holds one of the web server's threads."""

import threading
import time
from collections.abc import Callable, Iterator

from werkzeug import Response
from werkzeug.exceptions import TooManyRequests

from robin.model import validators
from robin.web.mountable import as_json
from robin.web.request import Request

# Some web servers never report that a client has disconnected, so every stream ends after this long.
# A browser that is still there reconnects by itself.
MAX_STREAM_SECONDS = 30.0
_check_interval = validators.number(1, MAX_STREAM_SECONDS)


class EventStreams:
    """Opens event streams, and limits how many are open at once."""

    def __init__(self, max_streams: int) -> None:
        self._free_slots = threading.BoundedSemaphore(max_streams)

    def open(self, request: Request, read: Callable[[], object]) -> Response:
        """Return a response that sends the result of `read()` repeatedly, at the interval that the request asks for."""
        interval, first_value = _check_interval("interval", request.args.get("interval", 2)), read()
        if not self._free_slots.acquire(blocking=False):
            raise TooManyRequests("Too many streams are open. Poll instead.")
        response = Response(_events(first_value, read, interval), mimetype="text/event-stream")
        response.headers["X-Accel-Buffering"] = "no"
        response.call_on_close(self._free_slots.release)
        return response


def _events(value: object, read: Callable[[], object], interval: float) -> Iterator[bytes]:
    """Yield `value` as an event, and then a new value from `read()` after each interval.

    An error ends the stream, since the HTTP status has already been sent. The browser then reconnects, and gets the
    error as the response to its new request.
    """
    deadline = time.monotonic() + MAX_STREAM_SECONDS
    while True:
        yield b"retry: 500\ndata: %b\n\n" % as_json(value).get_data()
        time.sleep(interval)
        if time.monotonic() >= deadline:
            return
        try:
            value = read()
        except Exception:
            return
