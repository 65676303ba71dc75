"""Who may do what, and from where."""

import inspect
from collections.abc import Callable
from typing import TypeAlias
from urllib.parse import urlsplit

from werkzeug import Response
from werkzeug.exceptions import Forbidden, HTTPException

from robin.web.request import Request

Authorize: TypeAlias = Callable[[Request, str, str], object]


def allow_all(request: Request, action: str, resource: str) -> bool:
    """For a dashboard that something else guards."""
    return True


def require(authorize: Authorize, request: Request, action: str, resource: str) -> None:
    answer = authorize(request, action, resource)
    if isinstance(answer, Response):
        raise HTTPException(response=answer)
    # Another framework's redirect, a coroutine or a method that was not called would all pass for true.
    if not isinstance(answer, int | None):
        if inspect.iscoroutine(answer):
            answer.close()
        raise TypeError(f"authorize must return a bool or a werkzeug.Response, not a {type(answer).__name__}.")
    if not answer:
        raise Forbidden("You are not allowed to do that.")


def check_origin(request: Request) -> None:
    """Another site can make a browser send a form, but not a header, unless this server agrees, and it never does."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    same = site == "same-origin" if site else origin is None or _host_of(origin) == request.host.lower()
    if not (request.headers.get("X-Robin-Request") and same):
        raise Forbidden("A change needs the header X-Robin-Request, and must come from the dashboard's own origin.")


def policy(assets_path: str | None) -> str:
    parts = urlsplit(assets_path or "")
    sources = f"'self' {parts.scheme}://{parts.netloc}" if parts.netloc else "'self'"
    loaded = "; ".join(f"{kind}-src {sources}" for kind in ("script", "style", "img", "font"))
    return (
        f"default-src 'none'; {loaded}; connect-src 'self'; base-uri 'self'; form-action 'none'; frame-ancestors 'none'"
    )


def _host_of(origin: str) -> str:
    return origin.lower().partition("://")[2]
