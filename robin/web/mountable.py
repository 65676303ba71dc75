"""What the dashboard and the batch status have in common: WSGI, ASGI, and errors as JSON."""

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
    _policy = "default-src 'none'; frame-ancestors 'none'"

    def __call__(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        return self.respond(Request(environ))(environ, start_response)

    @cached_property
    def asgi(self) -> Any:
        extras.require("web", "a2wsgi", by="Serving through ASGI")
        from a2wsgi import WSGIMiddleware

        return WSGIMiddleware(self, workers=20)

    def respond(self, request: Request) -> Response:
        try:
            response = self._answer(request)
        except Exception as error:
            response = response_for(error)
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers["Content-Security-Policy"] = self._policy
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        return response

    @abstractmethod
    def _answer(self, request: Request) -> Response: ...


def response_for(error: Exception) -> Response:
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
    return Response(
        json.dumps(value, separators=(",", ":"), allow_nan=False, default=_plain), status, mimetype="application/json"
    )


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.timestamp()
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value) if not each.name.startswith("_")}
    return value.isoformat() if isinstance(value, date) else str(value)
