"""Pushes on their way to one store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from robin.payload import Payload, decode
from robin.store.batches import STEP
from robin.store.store import Store

Groups: TypeAlias = list[Any]
"""The push script's arguments: for each group its route's head, how many jobs, and the jobs."""

Receipt: TypeAlias = Callable[[Mapping[str, str]], None]
"""Called once a push is in Redis, with what was not done: such as each duplicate's jid, and its lock's holder."""


@dataclass(slots=True)
class Parcel:
    """What one round trip stores, in one step."""

    store: Store
    groups: Groups = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)
    of_batch: bool = False

    def add(self, other: "Parcel") -> None:
        self.groups += other.groups
        self.receipts += other.receipts
        self.of_batch |= other.of_batch

    def send(self, waited: float = 0.0) -> None:
        """A delay counts from the push, so it is shortened by the time for which the parcel has `waited`."""
        groups = list(self.groups) if waited else self.groups
        for at in self._heads() if waited else ():
            if groups[at + 1].startswith(b"+"):
                groups[at + 1] = b"+%r" % (float(groups[at + 1]) - waited)
        self.acknowledge(self.store.run("push", groups))

    def acknowledge(self, reply: Sequence[bytes]) -> None:
        undone = {name.decode(): detail.decode() for name, detail in zip(reply[::2], reply[1::2], strict=True)}
        for receipt in self.receipts:
            receipt(undone)

    def count(self) -> int:
        return sum(self.groups[at + 3] for at in self._heads())

    def payloads(self) -> list[Payload]:
        """As they would be stored, so encrypted arguments stay so."""
        bodies = (body for at in self._heads() for body in self.groups[at + 4 : at + 4 + self.groups[at + 3]])
        return [decode(body + b"}") for body in bodies]

    def _heads(self) -> Iterator[int]:
        """Where each group of jobs begins."""
        at = 0
        while at < len(self.groups):
            if self.groups[at + 2] != STEP:
                yield at
            at += 4 + self.groups[at + 3]
