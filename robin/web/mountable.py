"""The base class of Robin's web apps. It provides the WSGI and ASGI interfaces, and turns errors into JSON."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Any

from werkzeug import Response
from werkzeug.exceptions import HTTPException

from robin import errors
from robin.logs import log
from robin.model.text import message_of
from robin.system import extras
from robin.web.request import Request


class Mountable(ABC):
    """A web app that can be mounted in a WSGI or ASGI server. A subclass implements `_answer`."""

    _content_security_policy = "default-src 'none'; frame-ancestors 'none'"

    def __call__(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        """Answer a request as a WSGI app.

        Args:
            environ: The request's WSGI environment.
            start_response: The WSGI server's function that receives the status and the headers.

        Returns:
            The response's body, in chunks.
        """
        return self.respond(Request(environ))(environ, start_response)

    @cached_property
    def asgi(self) -> Any:
        """This app as an ASGI app, to mount in FastAPI or Starlette. It answers requests in a pool of 20 threads."""
        extras.require("web", "a2wsgi", by="Serving through ASGI")
        from a2wsgi import WSGIMiddleware

        return WSGIMiddleware(self, workers=20)

    def respond(self, request: Request) -> Response:
        """Answer a request. Use this to call the app from a view of another framework.

        Args:
            request: The request. Its path is relative to where the app is mounted.

        Returns:
            The response, with security headers. An error is not raised: it becomes a response with an HTTP error
            status, and the JSON body `{"error": message}`.
        """
        try:
            response = self._answer(request)
        except Exception as error:
            response = _error_response(error)
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers["Content-Security-Policy"] = self._content_security_policy
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        return response

    @abstractmethod
    def _answer(self, request: Request) -> Response:
        """Return the response to a request, or raise an error for `respond` to turn into one."""


def _error_response(error: Exception) -> Response:
    """Turn an error into a response. An unexpected error is logged, and its message is not sent to the client."""
    if isinstance(error, HTTPException) and isinstance(error.response, Response):
        return error.response
    if isinstance(error, HTTPException):
        return as_json({"error": error.description}, error.code or 500)
    if isinstance(error, errors.StoreError):
        return as_json({"error": message_of(error)}, 502 if isinstance(error, errors.RedisRefused) else 503)
    if isinstance(error, errors.RobinError):
        return as_json({"error": message_of(error)}, 404 if isinstance(error, LookupError) else 400)
    log(logging.ERROR, "The dashboard could not answer a request.", error=error)
    return as_json({"error": "Something went wrong. The server's log has the details."}, 500)


def as_json(value: object, status: int = 200) -> Response:
    """Return a JSON response. The value may contain dataclasses, dates and datetimes."""
    return Response(
        json.dumps(value, separators=(",", ":"), allow_nan=False, default=_to_json_value),
        status,
        mimetype="application/json",
    )


def _to_json_value(value: object) -> object:
    """Convert a value that `json` can't encode. A dataclass's private fields are left out."""
    if isinstance(value, datetime):
        return value.timestamp()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if not field.name.startswith("_")}
    return value.isoformat() if isinstance(value, date) else str(value)
