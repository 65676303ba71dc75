"""The dashboard: finds a request's cluster and route, and guards it."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

from werkzeug import Response
from werkzeug.exceptions import Forbidden, MethodNotAllowed, NotFound

from robin.app import Robin
from robin.errors import ConfigError, StoreError
from robin.hooks import check_handler
from robin.model import validators
from robin.model.payload import Payload
from robin.model.text import quoted, unknown
from robin.store.shards import Shard
from robin.store.store import Store
from robin.system import prometheus
from robin.version import VERSION
from robin.web import assets, guards
from robin.web.extension import Extension, Mounted
from robin.web.guards import Authorize
from robin.web.mountable import Mountable, as_json
from robin.web.request import Request
from robin.web.routes import CHANGES, READS, jobs, processes
from robin.web.streams import Streams

Row = TypeVar("Row", bound=Callable[[Payload], object])

_PAGES = "busy queues queue scheduled retries dead job batches batch limiters cron profiles profile metrics settings"
_assets_path = re.compile(r"(https?://[\w.-]+(:\d+)?)?(/[\w.~%@+-]+)*/?", re.ASCII)


class Dashboard(Mountable):
    """`authorize(request, action, resource)` is asked before anything but `/health`.

    `clusters` names other apps or shards to choose from. By default they are this app and its named shards.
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
        if assets_path is not None and not (assets_path and _assets_path.fullmatch(assets_path)):
            raise ConfigError("assets_path must be an http(s) URL or a path, such as https://cdn.example.com/robin/1/.")
        for name, target in (clusters or {}).items():
            if not isinstance(target, Robin | Shard):
                raise ConfigError(f"The cluster {quoted(name)} must be a robin.Robin, or come from app.shard().")
        self.authorize = authorize
        self._app = app
        self._read_only = validators.flag("read_only", read_only)
        self._given = {validators.label("A cluster's name", name): each for name, each in (clusters or {}).items()}
        streaming = validators.one_of("poll", "stream")("live_updates", live_updates) == "stream"
        self._streams = Streams(validators.whole(1, 10_000)("max_streams", max_streams)) if streaming else None
        self._assets_path = assets_path and assets_path.rstrip("/") + "/"
        self._policy = guards.policy(assets_path)
        self._extensions: dict[str, Mounted] = {}
        self._rows: dict[str, Callable[[Payload], object]] = {}
        for extension in extensions:
            self.register(extension)

    def register(self, extension: Extension | type[Extension]) -> None:
        """Add a page of your own."""
        mounted = Mounted(extension() if isinstance(extension, type) else extension)
        if self._extensions.setdefault(mounted.slug, mounted) is not mounted:
            raise ConfigError(f"Two extensions have the slug {quoted(mounted.slug)}.")

    def job_info(self, label: str) -> Callable[[Row], Row]:
        """Add a row to each job's page. `(payload)` gives text, `{"text":, "href":}`, or None for no row."""

        def add(function: Row) -> Row:
            check_handler("job_info", function, ("payload",))
            self._rows[label] = function
            return function

        validators.label("A row's label", label)
        return add

    def _answer(self, request: Request) -> Response:
        path, changing = request.path.strip("/"), request.method == "POST"
        if not (changing or request.method in ("GET", "HEAD")):
            raise MethodNotAllowed
        if path == "health":
            return self._health()
        clusters = self._clusters()
        wanted = request.args.get("cluster") or next(iter(clusters))
        request.cluster = wanted if wanted in clusters else next(iter(clusters))
        request.app, store = clusters[request.cluster]
        request._require = partial(guards.require, self.authorize, request)
        with request.app._client.using(store):
            if path.startswith("api/"):
                request._require("read", "dashboard")
                if wanted not in clusters:
                    raise NotFound(unknown("cluster", wanted, clusters))
                route = path.removeprefix("api/")
                return as_json(self._change(request, route)) if changing else self._api(request, route, store)
            if changing:
                raise MethodNotAllowed
            return self._outside_api(request, path)

    def _outside_api(self, request: Request, path: str) -> Response:
        for_browser = "text/html" in request.headers.get("Accept", "")
        if path == "metrics" and not for_browser:
            request._require("read", "prometheus")
            return Response(self._prometheus(request), content_type=prometheus.CONTENT_TYPE)
        try:
            request._require("read", "dashboard")
        except Forbidden:
            if not for_browser:
                raise
            return Response(assets.DENIED, 403, mimetype="text/html")
        match path.split("/"):
            case ["assets", version, name]:
                return assets.serve(request, version, name)
            case ["extensions", slug, *file] if file:
                return self._extension(request, slug).file(request, "/".join(file))
        known = path in ("", *_PAGES.split(), *(f"extensions/{slug}" for slug in self._extensions))
        return assets.page(request, self._assets_path, self._session(), 200 if known else 404)

    def _api(self, request: Request, route: str, store: Store) -> Response:
        if route == "firefox":
            response = as_json(READS[route](request))
            response.headers["Content-Disposition"] = 'attachment; filename="profile.json"'
            return response
        if not route.startswith("stream/"):
            return as_json(self._read(request, route))
        if self._streams is None:
            raise NotFound('Streams are off. Give the dashboard live_updates="stream".')

        def read() -> object:
            with request.app._client.using(store):
                request._require("read", "dashboard")
                return self._read(request, route.removeprefix("stream/"))

        return self._streams.open(request, read)

    def _read(self, request: Request, route: str) -> object:
        match route.split("/"):
            case ["extensions", slug]:
                data = self._extension(request, slug).page(request)
            case ["extensions", slug, "data", name]:
                return self._extension(request, slug).data(request, name)
            case ["job"]:
                data = jobs.details(request, self._rows)
            case [name] if name in READS:
                data = READS[name](request)
            case _:
                raise NotFound("There is no such route.")
        return {"data": data, **READS["totals"](request)}

    def _change(self, request: Request, route: str) -> object:
        guards.check_origin(request)
        if self._read_only:
            raise Forbidden("This dashboard is read-only.")
        match route.split("/"):
            case ["extensions", slug, "actions", name]:
                request._require("extensions", f"extension:{slug}/{name}")
                return self._extension(request, slug).act(request, name)
            case ["processes", identity, verb]:
                return {"count": processes.change_processes(request, verb, identity)}
            case [subject, verb] if subject in CHANGES:
                return {"count": int(CHANGES[subject](request, verb))}
        raise NotFound("There is no such route.")

    def _extension(self, request: Request, slug: str) -> Mounted:
        request._require("read", f"extension:{slug}")
        if slug not in self._extensions:
            raise NotFound("There is no such extension.")
        return self._extensions[slug]

    def _clusters(self) -> dict[str, tuple[Robin, Store]]:
        app, stores = self._app, self._app._client.stores
        given = self._given or {"default": app, **{name: stores.find(name) for name in stores.names()}}
        return {
            name: (each, each._store()) if isinstance(each, Robin) else (app, each._store())
            for name, each in given.items()
        }

    def _session(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "readOnly": self._read_only,
            "stream": self._streams is not None,
            "clusters": list(self._clusters()),
            "extensions": [each.described() for each in self._extensions.values()],
        }

    def _health(self) -> Response:
        """Anyone may ask, so it names nothing."""
        try:
            for _, store in self._clusters().values():
                store.read([("PING",)])
        except StoreError:
            return as_json({"ok": False}, 503)
        return as_json({"ok": True})

    def _prometheus(self, request: Request) -> str:
        samples = prometheus.Samples()
        for name, (app, store) in self._clusters().items():
            request.app, request.cluster = app, name
            up = prometheus.key("robin_up", cluster=name)
            with suppress(Forbidden, StoreError), app._client.using(store):
                request._require("read", "prometheus")
                samples[up] = 0
                samples |= {**app.metrics._samples(cluster=name), up: 1}
        return prometheus.render(samples)
