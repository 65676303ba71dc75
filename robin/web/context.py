"""What a route needs to answer a request: its parameters, its app, and the check of the user's permissions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from werkzeug.exceptions import BadRequest, HTTPException

from robin.app import Robin, internals
from robin.model import validators
from robin.model.payload import Payload
from robin.store.store import Store
from robin.web import guards
from robin.web.guards import Authorize
from robin.web.request import Request

T = TypeVar("T")

_check_offset = validators.integer(0, 10**12)
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can hold these characters, but UTF-8 can't encode them


@dataclass(frozen=True, slots=True)
class RouteContext:
    """A request, with the helpers that Robin's routes use. The user's own code is given only the `Request`."""

    request: Request
    authorize: Authorize
    job_info: Mapping[str, Callable[[Payload], object]]
    """The functions from `Dashboard.job_info`, by label."""

    @property
    def app(self) -> Robin:
        """The app of the cluster that the request chose."""
        return self.request.app

    @property
    def store(self) -> Store:
        """The Redis of the cluster that the request chose."""
        return internals(self.app).client.store()

    @property
    def params(self) -> Mapping[str, Any]:
        """The JSON body of a POST, or the query string of any other request."""
        return self.request.body if self.request.method == "POST" else self.request.args

    @property
    def offset(self) -> int:
        """The position of the first row of the page that was asked for."""
        return self.offset_param("offset")

    def offset_param(self, name: str) -> int:
        """Return a parameter that is the position of a page's first row."""
        return int(_check_offset(name, self.param(name, object, 0)))

    def require(self, action: str, resource: str) -> None:
        """Raise an HTTP error unless the dashboard's `authorize` allows the action on the resource."""
        guards.require(self.authorize, self.request, action, resource)

    def may(self, action: str, resource: str) -> bool:
        """Return whether the dashboard's `authorize` allows the action, for a part of a page that can be left out."""
        try:
            self.require(action, resource)
        except HTTPException:
            return False
        return True

    def param(self, name: str, expected_type: type[T], default: T | None = None) -> T:
        """Return a parameter. Raise `BadRequest` if it has the wrong type, or is missing and has no default."""
        value = self.params.get(name, default)
        if not isinstance(value, expected_type) or (isinstance(value, str) and _SURROGATE.search(value)):
            raise BadRequest(f'The request needs "{name}", as a {expected_type.__name__}.')
        return value

    def text_param(self, name: str, default: str | None = None) -> str:
        """Return a parameter that must be a string."""
        return self.param(name, str, default)
