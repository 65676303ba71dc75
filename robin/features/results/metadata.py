"""Named JSON values that an integration keeps about a job, such as a Celery task's state."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from robin.features.results import storage
from robin.model import payload
from robin.store.store import Store


class MetadataEntry(NamedTuple):
    at: datetime  # when it was written, by Redis's clock
    value: Any


class JobMetadata(NamedTuple):
    entries: dict[str, MetadataEntry]  # by name, from the oldest
    record: bytes | None  # the job's result record, if it has finished


def write(
    store: Store, jid: str, name: str, value: Mapping[str, Any], seconds: float | None = None
) -> dict[str, MetadataEntry]:
    """Add or replace an entry, and return all the job's entries.

    They are kept for `seconds`, or 30 days by default. Once the job has a result record, they expire with it.
    """
    return _decode(storage.write_metadata(store, jid, name, payload.encode(dict(value)), seconds))


def read(store: Store, jid: str) -> JobMetadata:
    stored = storage.read_metadata(store, jid)
    return JobMetadata(_decode(stored.entries), stored.record)


def _decode(entries: Mapping[bytes, bytes]) -> dict[str, MetadataEntry]:
    by_time = sorted((value.split(b" ", 1), name) for name, value in entries.items())
    return {
        name.decode(): MetadataEntry(datetime.fromtimestamp(float(at), UTC), json.loads(value))
        for (at, value), name in by_time
    }
