"""Serves the dashboard on its own HTTP server, for `robin web` and `robin dev`."""

import hmac
import ipaddress
import logging
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from werkzeug import Response

from robin.errors import ConfigError
from robin.model.text import quoted
from robin.system import extras
from robin.web.dashboard import Dashboard
from robin.web.guards import allow_all
from robin.web.mountable import as_json
from robin.web.request import MAX_BODY_BYTES, Request


class DashboardServer:
    """A Waitress server for a dashboard, with an optional password. The constructor binds the port."""

    def __init__(self, dashboard: Dashboard, host: str, port: int, password: str | None) -> None:
        extras.require("web", "waitress", by="Serving the dashboard")
        from waitress.server import create_server

        self._loopback_only = is_loopback(host)
        if not (self._loopback_only or password or dashboard.authorize is not allow_all):
            raise ConfigError(
                f"Anyone who can reach {quoted(host)} could see and change every job. Set ROBIN_WEB_PASSWORD, "
                "or give --password-file or --authorize."
            )
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, UnicodeError) as error:
            reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise ConfigError(f"The dashboard can't listen on {quoted(host)}, port {port}: {reason}.") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        self._dashboard = dashboard
        self._password = password
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it would warn whenever a request waits
        limits: dict[str, Any] = {
            "max_request_body_size": MAX_BODY_BYTES,
            "max_request_header_size": 65_536,
            "threads": 16,
        }
        self._server = create_server(self._wsgi_app, sockets=[listener], ident="robin", **limits)

    def serve(self) -> None:
        """Answer requests until the process is interrupted."""
        self._server.run()

    def _wsgi_app(self, environ: Any, start_response: Callable[..., Any]) -> Any:
        return (self._check_access(Request(environ)) or self._dashboard)(environ, start_response)

    def _check_access(self, request: Request) -> Response | None:
        """Return an error response if the request's password or host name is wrong, and otherwise `None`."""
        if not self._password:
            # Guard against DNS rebinding: another site can point its own host name at this machine, and the browser
            # then treats the dashboard as part of that site.
            allowed = not self._loopback_only or is_loopback(_host_of(request))
            return None if allowed else as_json({"error": "Use localhost, or give the dashboard a password."}, 403)
        sent_password = (request.authorization and request.authorization.get("password")) or ""
        if request.path == "/health" or hmac.compare_digest(
            sent_password.encode(), self._password.encode(errors="surrogateescape")
        ):
            return None
        response = as_json({"error": "Sign in with any user name, and the dashboard's password."}, 401)
        response.headers["WWW-Authenticate"] = 'Basic realm="Robin", charset="UTF-8"'
        return response


def is_loopback(host: str) -> bool:
    """Return whether the host is `localhost` or a loopback address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_of(request: Request) -> str:
    """Return the host name in the `Host` header, or an empty string if it is malformed."""
    try:
        return urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
    except ValueError:
        return ""
