"""The routes for limiters."""

from itertools import islice
from typing import Any

from robin.features.limiters import storage
from robin.web import paging
from robin.web.request import Request

_MAX_LIMITERS = 2000


def limiters(request: Request) -> dict[str, Any]:
    request._require("read", "limiters")
    store, text = request._store, request._text("q", "")
    found = islice((rule for rule in storage.rules(store) if paging.holds(text, rule.name)), _MAX_LIMITERS)
    ordered = sorted(found, key=lambda rule: (rule.name, rule.kind, rule.period))
    return paging.of_list(ordered, request._offset, lambda rule: {"usage": storage.usage(store, rule)})
