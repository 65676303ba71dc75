"""Pushes that wait to be released, usually by a database's commit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from robin.client.request import CommitFlag, PushRequest
from robin.client.scope import PushScope
from robin.store.store import Store


@dataclass(frozen=True, slots=True, eq=False)
class Deferred:
    """A request that is sent when this object is called. `scope` is the `with` block that it was made in."""

    request: PushRequest
    scope: PushScope | None
    send_now: Callable[[PushRequest], None]

    def __call__(self) -> None:
        """Send the request."""
        send_all([self])


def send_all(committed: Iterable[Deferred | CommitFlag]) -> None:
    """Set the flags, and send the pushes in one round trip for each store. One store's failure stops no other."""
    by_store: dict[Store, list[Deferred]] = {}
    for item in committed:
        if isinstance(item, CommitFlag):
            item()
        else:
            by_store.setdefault(item.request.store, []).append(item)
    failures: list[BaseException] = []
    for store, pushes in by_store.items():
        combined = PushRequest(store)
        for push in pushes:
            combined.extend(push.request)
        try:
            pushes[0].send_now(combined)
        except BaseException as failure:
            failures.append(failure)
            for scope in filter(None, (push.scope for push in pushes)):
                scope.on_push_failed()
    if failures:
        raise failures[0]
