"""Serves Robin's dashboard from a Django project's URLs."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import resolve_url
from django.urls import NoReverseMatch, URLResolver, include, path, re_path, reverse
from django.utils.http import urlencode

from robin.integrations.django.project import get_app
from robin.web import BatchStatus, Dashboard, Request
from robin.web.mountable import Mountable

__all__ = ["mount", "staff_only"]


def staff_only(request: Request, action: str, resource: str) -> object:
    """Allow active staff users to do everything. This is the default `authorize` function of `mount`.

    Args:
        request: The dashboard's request. Its `user` is Django's user.
        action: What the user wants to do. It is ignored.
        resource: What the user wants to do it to. It is ignored.

    Returns:
        A redirect to the login page for a browser that is not signed in. Otherwise, whether the user is active staff.
    """
    from werkzeug.utils import redirect

    user = request.user
    if user is None or user.is_authenticated or "text/html" not in request.headers.get("Accept", ""):
        return bool(user and user.is_active and user.is_staff)
    try:
        login = reverse("admin:login")
    except NoReverseMatch:
        login = resolve_url(settings.LOGIN_URL)
    return redirect(f"{login}?{urlencode({'next': request.environ['django.request'].get_full_path()})}")


def mount(prefix: str, served: Dashboard | BatchStatus | None = None) -> URLResolver:
    """Return an entry for `urlpatterns` that serves the dashboard.

    Args:
        prefix: The URL path to serve it under, such as "robin/".
        served: The `Dashboard` or the batch status endpoint to serve. The default is a dashboard for the project's app
            that only staff can use.

    Returns:
        The entry for `urlpatterns`.

    Example:
        >>> from robin.integrations.django.dashboard import mount
        >>> urlpatterns = [mount("robin/")]
    """
    target: Mountable = served or Dashboard(get_app(), authorize=staff_only)

    def view(request: HttpRequest, rest: str) -> HttpResponseBase:
        """Translate Django's request to a WSGI request for the dashboard, and the response back again."""
        parts = {"SCRIPT_NAME": request.path[: len(request.path) - len(rest)].rstrip("/"), "PATH_INFO": f"/{rest}"}
        environ: dict[str, Any] = {
            **request.META,
            **{name: text.encode().decode("latin-1") for name, text in parts.items()},
        }
        environ |= {
            "wsgi.input": _RequestStream(request),
            "wsgi.url_scheme": request.scheme,
            "HTTP_HOST": request.get_host(),
        }
        dashboard_response = target.respond(
            Request({**environ, "wsgi.input_terminated": True, "django.request": request})
        )
        body = dashboard_response.get_app_iter(environ)
        response = StreamingHttpResponse(body) if dashboard_response.is_streamed else HttpResponse(body)
        response.status_code = dashboard_response.status_code
        for name, value in dashboard_response.headers:
            response[name] = value
        return response

    # The dashboard has its own CSRF protection, and its `authorize` function decides who must sign in.
    vars(view).update(csrf_exempt=True, login_required=False)
    return path(prefix.strip("/") + "/" if prefix.strip("/") else "", include([re_path(r"^(?P<rest>.*)$", view)]))


class _RequestStream:
    """Django's request as a `wsgi.input` stream. It works even if a middleware has already read `request.body`."""

    def __init__(self, request: HttpRequest) -> None:
        self.read = request.read
