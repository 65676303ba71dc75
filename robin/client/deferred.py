"""Pushes that wait for someone else's word, such as a database's commit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from robin.client.request import CommitFlag, PushRequest
from robin.client.scope import Block
from robin.store.store import Store


@dataclass(frozen=True, slots=True, eq=False)
class Deferred:
    """Call it to send it. `block` is the batch's that it was made in."""

    parcel: PushRequest
    block: Block | None
    dispatch: Callable[[PushRequest], None]

    def __call__(self) -> None:
        send_all([self])


def send_all(pushes: Iterable[Deferred | CommitFlag]) -> None:
    """In one round trip for each store. One store's failure keeps nothing from the others."""
    by_store: dict[Store, list[Deferred]] = {}
    for push in pushes:
        if isinstance(push, CommitFlag):
            push()
        else:
            by_store.setdefault(push.parcel.store, []).append(push)
    failures: list[BaseException] = []
    for store, some in by_store.items():
        whole = PushRequest(store)
        for push in some:
            whole.add(push.parcel)
        try:
            some[0].dispatch(whole)
        except BaseException as failure:
            failures.append(failure)
            for block in filter(None, (push.block for push in some)):
                block.push_failed()
    if failures:
        raise failures[0]
