"""The dashboard app. It finds each request's cluster and route, and checks that the request is allowed."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Literal, TypeVar

from werkzeug import Response
from werkzeug.exceptions import Forbidden, MethodNotAllowed, NotFound

from robin.app import Robin, internals
from robin.errors import ConfigError, StoreError
from robin.hooks import check_handler
from robin.model import validators
from robin.model.payload import Payload
from robin.model.text import quoted, unknown_name_message
from robin.store import exporter
from robin.store.all_partitions import noting_missing, read_all, read_home
from robin.store.shards import Shard
from robin.store.store import Store
from robin.system import prometheus
from robin.version import VERSION
from robin.web import assets, guards
from robin.web.context import RouteContext
from robin.web.extension import Extension, RegisteredExtension
from robin.web.guards import Authorize
from robin.web.mountable import Mountable, as_json
from robin.web.request import Request
from robin.web.routes import CHANGES, READS, commands
from robin.web.schema.overview import PartialView
from robin.web.schema.session import Session
from robin.web.streams import EventStreams

InfoFunction = TypeVar("InfoFunction", bound=Callable[[Payload], object])

_PAGES = (
    "busy queues queue scheduled retries dead history job batches batch workflows workflow limiters cron profiles "
    "profile metrics settings groups group_key group_jobs nodes"
)
_SCRAPE_HEADER = "X-Prometheus-Scrape-Timeout-Seconds"  # Prometheus sends it, and a person with curl does not
_VALID_ASSETS_PATH = re.compile(r"(https?://[\w.-]+(:\d+)?)?(/[\w.~%@+-]+)*/?", re.ASCII)


class Dashboard(Mountable):
    """The web dashboard, as a WSGI app. For an ASGI framework, mount its `asgi` attribute.

    Args:
        app: The app whose jobs it shows.
        authorize: A function `(request, action, resource)` that decides who may do what. It is called for every
            request except `/health`, with an action such as `"read"` and a resource such as `"queue:default"`. It
            returns a bool, or a `werkzeug.Response` to send instead, such as a redirect to a login page.
        read_only: Whether to refuse every change.
        clusters: The apps or shards that the user can switch between, by name. The default is `app` and its named
            shards.
        live_updates: How pages stay up to date: `"poll"`, or `"stream"` for Server-Sent Events.
        max_streams: The most event streams that may be open at once. Each holds one of the web server's threads.
            A page whose stream is refused polls instead.
        assets_path: The URL or path to which you have copied `robin.web.ASSETS`, such as on a CDN. By default the
            dashboard serves those files itself.
        extensions: Pages of your own. Each is passed to `register`.

    Attributes:
        authorize: The function that was given as `authorize`.

    Raises:
        ConfigError: An argument is not valid.
        DefinitionError: `authorize` is async, or does not take three arguments.

    Example:
        >>> from werkzeug.test import Client
        >>> from robin.web import Dashboard
        >>> def authorize(request, action, resource):
        ...     return request.user is not None and request.user.is_staff
        >>> dashboard = Dashboard(app, authorize=authorize)
        >>> Client(dashboard).get("/queues").status_code  # nobody is signed in
        403
    """

    def __init__(
        self,
        app: Robin,
        *,
        authorize: Authorize,
        read_only: bool = False,
        clusters: Mapping[str, Robin | Shard] | None = None,
        live_updates: Literal["poll", "stream"] = "poll",
        max_streams: int = 4,
        assets_path: str | None = None,
        extensions: Iterable[Extension | type[Extension]] = (),
    ) -> None:
        check_handler("dashboard's authorize", authorize, ("request", "action", "resource"))
        if assets_path is not None and not (assets_path and _VALID_ASSETS_PATH.fullmatch(assets_path)):
            raise ConfigError("assets_path must be an http(s) URL or a path, such as https://cdn.example.com/robin/1/.")
        for name, target in (clusters or {}).items():
            if not isinstance(target, Robin | Shard):
                raise ConfigError(f"The cluster {quoted(name)} must be a robin.Robin, or come from app.shard().")
        self.authorize = authorize
        self._app = app
        self._read_only = validators.flag("read_only", read_only)
        self._configured_clusters = {
            validators.label("A cluster's name", name): target for name, target in (clusters or {}).items()
        }
        streaming = validators.one_of("poll", "stream")("live_updates", live_updates) == "stream"
        self._streams = EventStreams(validators.integer(1, 10_000)("max_streams", max_streams)) if streaming else None
        self._assets_path = assets_path and assets_path.rstrip("/") + "/"
        self._content_security_policy = guards.content_security_policy(assets_path)
        self._extensions: dict[str, RegisteredExtension] = {}
        self._job_info_rows: dict[str, Callable[[Payload], object]] = {}
        for extension in extensions:
            self.register(extension)

    def register(self, extension: Extension | type[Extension]) -> None:
        """Add a page of your own to the dashboard.

        Args:
            extension: An instance of a subclass of `Extension`, or the subclass, which is then called with no
                arguments.

        Raises:
            ConfigError: Its slug is not valid or is already in use, or a file that it names is missing or malformed.

        Example:
            >>> from robin.web import Dashboard, Extension, allow_all
            >>> class Billing(Extension):
            ...     slug = "billing"
            >>> Dashboard(app, authorize=allow_all).register(Billing)
        """
        registered = RegisteredExtension(extension() if isinstance(extension, type) else extension)
        if self._extensions.setdefault(registered.slug, registered) is not registered:
            raise ConfigError(f"Two extensions have the slug {quoted(registered.slug)}.")

    def job_info(self, label: str) -> Callable[[InfoFunction], InfoFunction]:
        """Add a row to the page that shows a job. Use it as a decorator.

        The decorated function receives the job's payload. It returns the row's text, or `{"text": ..., "href": ...}`
        for a link, or `None` to show no row for this job. A link must be an http(s) URL or a path.

        Args:
            label: The row's label.

        Returns:
            A decorator that registers the function, and returns it unchanged.

        Raises:
            ConfigError: The label is not valid.
            DefinitionError: The decorated function is async, or does not take one argument.

        Example:
            >>> from robin.web import Dashboard, allow_all
            >>> dashboard = Dashboard(app, authorize=allow_all)
            >>> @dashboard.job_info("Order")
            ... def order_link(payload):
            ...     if payload["class"] == send_receipt.name:
            ...         return {"text": "Open the order", "href": f"/orders/{payload['args'][0]}"}
        """

        def add(function: InfoFunction) -> InfoFunction:
            check_handler("job_info", function, ("payload",))
            self._job_info_rows[label] = function
            return function

        validators.label("A row's label", label)
        return add

    def _answer(self, request: Request) -> Response:
        """Choose the request's cluster, and pass the request to the handler for its path."""
        path, is_post = request.path.strip("/"), request.method == "POST"
        if not (is_post or request.method in ("GET", "HEAD")):
            raise MethodNotAllowed
        if path == "health":
            return self._health()
        clusters = self._clusters()
        requested_cluster = request.args.get("cluster") or next(iter(clusters))
        request.cluster = requested_cluster if requested_cluster in clusters else next(iter(clusters))
        request.app, store = clusters[request.cluster]
        context = RouteContext(request, self.authorize, self._job_info_rows)
        with internals(request.app).client.using(store):
            if path.startswith("api/"):
                context.require("read", "dashboard")
                if requested_cluster not in clusters:
                    raise NotFound(unknown_name_message("cluster", requested_cluster, clusters))
                route = path.removeprefix("api/")
                return as_json(self._api_post(context, route)) if is_post else self._api_get(context, route, store)
            if is_post:
                raise MethodNotAllowed
            return self._page_or_file(context, path)

    def _page_or_file(self, context: RouteContext, path: str) -> Response:
        """Answer a GET outside `api/`: the HTML page, a static file, or Prometheus's metrics."""
        request = context.request
        for_browser = "text/html" in request.headers.get("Accept", "")
        if path == "metrics" and not for_browser:
            context.require("read", "prometheus")
            return Response(self._prometheus(context), content_type=prometheus.CONTENT_TYPE)
        try:
            context.require("read", "dashboard")
        except Forbidden:
            if not for_browser:
                raise
            return Response(assets.FORBIDDEN_PAGE, 403, mimetype="text/html")
        match path.split("/"):
            case ["assets", version, name]:
                return assets.static_file(request, version, name)
            case ["extensions", slug, *file] if file:
                return self._extension(context, slug).file(request, "/".join(file))
        page_exists = path in ("", *_PAGES.split(), *(f"extensions/{slug}" for slug in self._extensions))
        return assets.index_page(request, self._assets_path, self._frontend_config(), 200 if page_exists else 404)

    def _api_get(self, context: RouteContext, route: str, store: Store) -> Response:
        """Answer a GET under `api/`: with JSON, a profile to download, or a stream of events."""
        if route == "firefox":
            response = as_json(READS[route](context))
            response.headers["Content-Disposition"] = 'attachment; filename="profile.json"'
            return response
        if not route.startswith("stream/"):
            return as_json(self._read(context, route))
        if self._streams is None:
            raise NotFound('Streams are off. Give the dashboard live_updates="stream".')

        def read() -> object:
            with internals(context.app).client.using(store):
                context.require("read", "dashboard")
                return self._read(context, route.removeprefix("stream/"))

        return self._streams.open(context.request, read)

    def _read(self, context: RouteContext, route: str) -> object:
        """Call a route that reads data. A page's data is returned with the cluster's totals, for the navigation."""
        data: object
        with noting_missing() as missing:
            match route.split("/"):
                case ["extensions", slug]:
                    data = self._extension(context, slug).page(context.request)
                case ["extensions", slug, "data", name]:
                    return self._extension(context, slug).data(context.request, name)
                case [name] if name in READS:
                    data = READS[name](context)
                case _:
                    raise NotFound("There is no such route.")
            answer = {"data": data, **READS["totals"](context)}
        if missing:
            answer["partial"] = PartialView(missing=len(missing), total=len(context.store.partitions))
        return answer

    def _api_post(self, context: RouteContext, route: str) -> object:
        """Answer a POST under `api/`, which changes something."""
        guards.check_origin(context.request)
        if self._read_only:
            raise Forbidden("This dashboard is read-only.")
        guards.check_not_repeated(context.store, context.request)
        match route.split("/"):
            case ["extensions", slug, "actions", name]:
                context.require("extensions", f"extension:{slug}/{name}")
                return self._extension(context, slug).run_action(context.request, name)
            case ["processes", identity, verb]:
                return {"count": commands.command_processes(context, verb, identity)["count"]}
            case [subject, verb] if subject in CHANGES:
                with noting_missing():  # it returns how many things it has really changed
                    answer = CHANGES[subject](context, verb)
                return answer if isinstance(answer, Mapping) else {"count": int(answer)}
        raise NotFound("There is no such route.")

    def _extension(self, context: RouteContext, slug: str) -> RegisteredExtension:
        """Return the extension with this slug, if the user may see it."""
        context.require("read", f"extension:{slug}")
        if slug not in self._extensions:
            raise NotFound("There is no such extension.")
        return self._extensions[slug]

    def _clusters(self) -> dict[str, tuple[Robin, Store]]:
        """Return each cluster's app and store, by name. The first is the default."""
        app, stores = self._app, internals(self._app).client.stores
        targets = self._configured_clusters or {"default": app, **{name: stores.find(name) for name in stores.names()}}
        return {
            name: (target, internals(target).store()) if isinstance(target, Robin) else (app, stores.store_of(target))
            for name, target in targets.items()
        }

    def _frontend_config(self) -> Session:
        """Return the settings that the frontend reads from the HTML page when it starts."""
        return {
            "version": VERSION,
            "readOnly": self._read_only,
            "stream": self._streams is not None,
            "clusters": list(self._clusters()),
            "extensions": [extension.navigation_entry() for extension in self._extensions.values()],
        }

    def _health(self) -> Response:
        """Report whether every cluster's Redis answers. This needs no authorization, so it gives no details."""
        try:
            with noting_missing() as missing:
                for _, store in self._clusters().values():
                    read_all(store, lambda each: each.read([("EXISTS", each.keys.placeholder)]))
        except StoreError:
            return as_json({"ok": False}, 503)
        return as_json({"ok": True, "partial": True} if missing else {"ok": True})

    def _prometheus(self, context: RouteContext) -> str:
        """Return the metrics of every cluster that the user may read, in Prometheus's text format."""
        request = context.request
        samples = prometheus.Samples()
        for name, (app, store) in self._clusters().items():
            request.app, request.cluster = app, name
            up_key = prometheus.key("robin_up", cluster=name)
            with suppress(Forbidden, StoreError), internals(app).client.using(store):
                context.require("read", "prometheus")
                samples[up_key] = 0
                samples |= {**app.metrics._samples(cluster=name), up_key: 1}
                if _SCRAPE_HEADER in request.headers:
                    with noting_missing():
                        read_home(store, exporter.claim_for_dashboard)
        return prometheus.render(samples)
