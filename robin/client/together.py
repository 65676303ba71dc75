"""`app.together()`: pushes that wait for the end of a block."""

import os
from collections.abc import Callable
from contextvars import ContextVar

from robin.client.request import CommitFlag, PushRequest
from robin.store.store import Store
from robin.system.threads import off_loop


class Together:
    """For `with` or `async with`. Each store's pushes are one step, and those of several stores are not."""

    def __init__(
        self,
        held: "ContextVar[Together | None]",
        send: Callable[[PushRequest], None],
        witness: Callable[[], CommitFlag | None],
    ) -> None:
        self._held = held
        self._send = send
        self._witness = witness

    def __enter__(self) -> None:
        self.parcels: dict[Store, PushRequest] = {}
        self.pid: int | None = os.getpid()  # None once the block has ended
        self.outer = self._held.get()
        self._token = self._held.set(self)

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.close()
        if kind is None:
            self.send()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.close()
        if kind is None:
            await off_loop(self.send)

    def add(self, parcel: PushRequest) -> None:
        self.parcels.setdefault(parcel.store, PushRequest(parcel.store)).add(parcel, self.witness())

    def witness(self) -> CommitFlag | None:
        """A savepoint inside the block may roll back before the block ends, and its pushes must go with it."""
        return self.outer.witness() if self.outer and self.outer.pid == self.pid else self._witness()

    def close(self) -> None:
        self.pid = None
        self._held.reset(self._token)

    def send(self) -> None:
        for parcel in self.parcels.values():
            self._send(parcel)
