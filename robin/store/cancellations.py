"""The marks on cancelled jobs, and a server's copy of them."""

import threading
from collections.abc import Sequence

from robin.model.result import CANCELLED_FOR
from robin.store.redis.connection import Connection
from robin.store.store import Store

_PAGE = 5000


def cancel(store: Store, jids: Sequence[str]) -> None:
    for start in range(0, len(jids), _PAGE):
        store.run("cancel", [CANCELLED_FOR, *jids[start : start + _PAGE]])


def is_marked(store: Store, jid: str) -> bool:
    return store.read([("ZSCORE", store.keys.cancelled, jid)])[0] is not None


class CancellationCache:
    """Holds every marked jid, and some whose marks have gone, so that a job which is not cancelled pays nothing."""

    def __init__(self, store: Store) -> None:
        self.jids: set[str] = set()
        self.stamp = b""
        self._store = store
        self._lock = threading.Lock()

    def update(self, connection: Connection) -> None:
        with self._lock:
            stamp, marks, new = self._read(connection, self.stamp)
            self.jids.update(new)
            if len(self.jids) > 2 * marks + _PAGE:
                self.jids.intersection_update(self._read(connection, b"")[2])
            self.stamp = stamp

    def _read(self, connection: Connection, after: bytes) -> tuple[bytes, int, list[str]]:
        jids: list[str] = []
        while True:
            stamp, marks, page = self._store.scripts.run(connection, "cancellations", [after or b"0", _PAGE])
            jids += [jid.decode() for jid in page[::2]]
            if len(page) < 2 * _PAGE:
                return stamp, marks, jids
            after = page[-1]
