"""A request, as `authorize`, the routes and extensions are given it."""

import json
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, TypeVar

import werkzeug
from werkzeug.exceptions import BadRequest

from robin.app import Robin
from robin.model import validators
from robin.store.store import Store

T = TypeVar("T")

MAX_BODY_BYTES = 2**20
_offset = validators.whole(0, 10**12)


class Request(werkzeug.Request):
    """Werkzeug's request. `app` is the chosen cluster's, and `cluster` its name."""

    max_content_length = MAX_BODY_BYTES + 1  # a body with no stated length is cut here, and then refused
    app: Robin
    cluster: str
    _require: Callable[[str, str], None]
    _words: Mapping[str, str] = MappingProxyType({})

    @property
    def params(self) -> Mapping[str, str]:
        return self.args

    @property
    def locale(self) -> str:
        """The language that the dashboard is shown in."""
        given = self.args.get("locale", "")
        return given if re.fullmatch(r"[a-z]{2,3}(-[A-Za-z]{2,4})?", given) else "en"

    @property
    def user(self) -> Any:
        """Django's user, or the one that an ASGI middleware has put in the scope, or None."""
        if "django.request" in self.environ:
            return getattr(self.environ["django.request"], "user", None)
        return self.environ.get("asgi.scope", {}).get("user")

    @cached_property
    def body(self) -> dict[str, Any]:
        """The JSON object that was sent."""
        if len(data := self.get_data()) > MAX_BODY_BYTES:
            raise werkzeug.exceptions.RequestEntityTooLarge
        body = parsed(data or b"{}", "The request's body")
        if not isinstance(body, dict):
            raise BadRequest("The request's body must be a JSON object.")
        return body

    def t(self, text: str, /, **details: object) -> str:
        """An extension's text in the dashboard's language, with each `{name}` filled in."""
        return re.sub(r"\{(\w+)\}", lambda found: str(details.get(found[1], found[0])), self._words.get(text, text))

    @property
    def _store(self) -> Store:
        return self.app._client.store()

    def _given(self, name: str, kind: type[T], default: T | None = None) -> T:
        """From the query, or for a change, from the body."""
        value = (self.body if self.method == "POST" else self.args).get(name, default)
        if not isinstance(value, kind) or re.search("[\ud800-\udfff]", value if isinstance(value, str) else ""):
            raise BadRequest(f'The request needs "{name}", as a {kind.__name__}.')
        return value

    def _text(self, name: str, default: str | None = None) -> str:
        return self._given(name, str, default)

    @property
    def _offset(self) -> int:
        return int(_offset("offset", self._given("offset", object, 0)))


def parsed(text: str | bytes, what: str) -> Any:
    """Python's reader keeps integers of any size."""
    try:
        return json.loads(text)
    except ValueError as error:
        raise BadRequest(f"{what} is not JSON: {error}.") from None
    except RecursionError:
        raise BadRequest(f"{what} is nested too deeply.") from None
