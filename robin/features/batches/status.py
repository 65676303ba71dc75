"""A batch at one moment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from robin.features.batches import storage
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class BatchFailure:
    """A job's latest failure, or a child batch that is complete and has not succeeded."""

    jid: str | None
    bid: str | None
    name: str | None
    error_class: str | None
    error_message: str | None
    dead: bool


@dataclass(frozen=True, slots=True)
class BatchStatus:
    """`total`, `pending` and `skipped` count its own jobs. `failures` also counts its children and their callbacks."""

    bid: str
    description: str
    tags: list[str]
    parent: str | None
    total: int
    pending: int
    """Those that have neither succeeded nor been skipped, so the failed ones too."""
    skipped: int
    failures: int
    children: int
    created_at: datetime
    completed_at: datetime | None
    success: bool
    dead: bool
    cancelled: bool
    abandoned: bool
    _store: Callable[[], Store] = field(repr=False, compare=False)

    @classmethod
    def of(cls, record: Mapping[str, Any], store: Callable[[], Store]) -> "BatchStatus":
        completed = record.get("completed_at")
        return cls(
            bid=record["bid"],
            description=record["description"],
            tags=record["tags"].split("\n")[1:],
            parent=record.get("parent"),
            total=int(record.get("total", 0)),
            pending=record["pending"],
            skipped=int(record.get("skipped", 0)),
            failures=record["failures"],
            children=record["children"],
            created_at=datetime.fromtimestamp(float(record["created_at"]), UTC),
            completed_at=datetime.fromtimestamp(float(completed), UTC) if completed else None,
            success="succeeded_at" in record,
            dead="died_at" in record,
            cancelled="cancelled_at" in record,
            abandoned="abandoned_at" in record,
            _store=store,
        )

    @property
    def complete(self) -> bool:
        return self.completed_at is not None

    @property
    def failure_details(self) -> list[BatchFailure]:
        """Read from Redis, as they are now."""
        return [
            BatchFailure(
                None if each.get("batch") else member,
                member if each.get("batch") else None,
                each.get("name"),
                each.get("error_class"),
                each.get("error_message"),
                bool(each.get("dead")),
            )
            for member, each in storage.failures(self._store(), self.bid).items()
        ]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> dict[str, str]:
        """With `validate=True`, a callback's first parameter is left alone: it does not travel as an argument."""
        return {"type": "any"}
