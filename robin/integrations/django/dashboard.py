"""The dashboard in a Django project's URLs."""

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
    """Active staff may do anything. A browser that is not signed in is sent to the login page."""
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
    """An entry for `urlpatterns`. By default it serves the project's dashboard, to staff only."""
    target: Mountable = served or Dashboard(get_app(), authorize=staff_only)

    def view(request: HttpRequest, rest: str) -> HttpResponseBase:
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

    # It has a guard of its own against other sites, and `authorize` says who needs to sign in.
    vars(view).update(csrf_exempt=True, login_required=False)
    return path(prefix.strip("/") + "/" if prefix.strip("/") else "", include([re_path(r"^(?P<rest>.*)$", view)]))


class _RequestStream:
    """Django's request, as a plain stream. It reads again what a middleware has read through `body`."""

    def __init__(self, request: HttpRequest) -> None:
        self.read = request.read
