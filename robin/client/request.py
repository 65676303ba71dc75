"""Pushes on their way to one store."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from robin.model.payload import Payload, decode
from robin.store.push import JobGroup, PushPart, push
from robin.store.store import Store

Groups: TypeAlias = list[PushPart]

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
        parts = self.groups
        if waited:
            parts = [
                part._replace(wait=part.wait - waited) if isinstance(part, JobGroup) and part.wait else part
                for part in parts
            ]
        self.acknowledge(push(self.store, parts))

    def acknowledge(self, undone: Mapping[str, str]) -> None:
        for receipt in self.receipts:
            receipt(undone)

    def count(self) -> int:
        return sum(len(part.bodies) for part in self.groups if isinstance(part, JobGroup))

    def payloads(self) -> list[Payload]:
        """As they would be stored, so encrypted arguments stay so."""
        return [decode(body + b"}") for part in self.groups if isinstance(part, JobGroup) for body in part.bodies]
