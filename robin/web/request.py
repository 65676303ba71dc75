"""The request object that `authorize` and extensions receive."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import werkzeug
from werkzeug.exceptions import BadRequest

from robin.app import Robin

MAX_BODY_BYTES = 2**20
TRANSLATIONS_KEY = "robin.translations"
"""The key in the WSGI environ for the translations of the extension that is answering the request."""


class Request(werkzeug.Request):
    """A request to the dashboard, as `authorize` and an extension's methods receive it.

    It is a `werkzeug.Request`, so it also has `headers`, `cookies`, `method` and the rest.

    Attributes:
        app: The app of the cluster that the request is about. The dashboard sets it.
        cluster: That cluster's name. The dashboard sets it.
        max_content_length: The most bytes of a body that are read. A body of more than 1 MiB is refused.

    Example:
        >>> from robin.web import Request
        >>> request = Request.from_values("/?limit=50&locale=de")
        >>> request.params["limit"], request.locale
        ('50', 'de')
    """

    max_content_length = MAX_BODY_BYTES + 1  # one byte more, so that `body` can tell that a body was too long
    app: Robin
    cluster: str

    @property
    def params(self) -> Mapping[str, str]:
        """The parameters in the URL's query string."""
        return self.args

    @property
    def locale(self) -> str:
        """The language that the dashboard is shown in, such as `"de"` or `"pt-BR"`. The default is `"en"`."""
        requested = self.args.get("locale", "")
        return requested if re.fullmatch(r"[a-z]{2,3}(-[A-Za-z]{2,4})?", requested) else "en"

    @property
    def user(self) -> Any:
        """Django's user, or the user that an ASGI middleware put in the scope. `None` if there is neither."""
        if "django.request" in self.environ:
            return getattr(self.environ["django.request"], "user", None)
        return self.environ.get("asgi.scope", {}).get("user")

    @cached_property
    def body(self) -> dict[str, Any]:
        """The JSON object in the request's body. An empty body gives an empty dict.

        Raises:
            werkzeug.exceptions.BadRequest: The body is not a JSON object.
            werkzeug.exceptions.RequestEntityTooLarge: The body is larger than 1 MiB.
        """
        if len(data := self.get_data()) > MAX_BODY_BYTES:
            raise werkzeug.exceptions.RequestEntityTooLarge
        body = parse_json(data or b"{}", "The request's body")
        if not isinstance(body, dict):
            raise BadRequest("The request's body must be a JSON object.")
        return body

    def t(self, text: str, /, **details: object) -> str:
        """Translate an extension's text into the language that the dashboard is shown in.

        Args:
            text: The English text, as it is written in the extension's `translations` files.
            **details: A value for each `{name}` in the text. A `{name}` with no value is left as it is.

        Returns:
            The translation, or the English text if there is none, with the values filled in.

        Example:
            >>> from robin.web import Request
            >>> Request.from_values().t("{count} invoices are late", count=3)
            '3 invoices are late'
        """
        translated = self.environ.get(TRANSLATIONS_KEY, {}).get(text, text)
        return re.sub(r"\{(\w+)\}", lambda match: str(details.get(match[1], match[0])), translated)


def parse_json(text: str | bytes, description: str) -> Any:
    """Parse JSON from a client, or raise a `BadRequest` whose message starts with `description`.

    It uses the standard library's parser, because orjson would round very large integers.
    """
    try:
        return json.loads(text)
    except ValueError as error:
        raise BadRequest(f"{description} is not JSON: {error}.") from None
    except RecursionError:
        raise BadRequest(f"{description} is nested too deeply.") from None
