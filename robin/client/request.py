"""Pushes on their way to one store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from robin.features.batches.storage import STEP
from robin.model.payload import Payload, decode
from robin.store.store import Store

Groups: TypeAlias = list[Any]
"""The push script's arguments: for each group its route's head, how many jobs, and the jobs."""

ReplyCallback: TypeAlias = Callable[[Mapping[str, str]], None]
"""Called once a push is in Redis, with what was not done: such as each duplicate's jid, and its lock's holder."""


class CommitFlag:
    """It is called if the transaction that a push was made in commits."""

    committed = False

    def __call__(self) -> None:
        self.committed = True


@dataclass(slots=True)
class PushRequest:
    """What one round trip stores, in one step."""

    store: Store
    groups: Groups = field(default_factory=list)
    receipts: list[ReplyCallback] = field(default_factory=list)
    of_batch: bool = False
    doubts: list[tuple[slice, list[ReplyCallback], CommitFlag]] = field(
        default_factory=list
    )  # the parts that await a commit

    def add(self, other: "PushRequest", witness: CommitFlag | None = None) -> None:
        start = len(self.groups)
        doubts = [*other.doubts, *([(slice(0, len(other.groups)), other.receipts, witness)] if witness else ())]
        self.doubts += [(slice(start + part.start, start + part.stop), own, each) for part, own, each in doubts]
        self.groups += other.groups
        self.receipts += other.receipts
        self.of_batch |= other.of_batch

    def drop_rolled_back(self) -> None:
        lost = [(part, receipts) for part, receipts, witness in self.doubts if not witness.committed]
        places = {place for part, _ in lost for place in range(part.start, part.stop)}
        unwanted = {id(receipt) for _, receipts in lost for receipt in receipts}
        self.groups = [each for place, each in enumerate(self.groups) if place not in places]
        self.receipts, self.doubts = [each for each in self.receipts if id(each) not in unwanted], []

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
