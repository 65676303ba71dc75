"""Notes: what another framework's results need to know of a job, under its jid."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from robin.model import payload
from robin.store.store import Store


class MetadataEntry(NamedTuple):
    at: datetime
    value: Any


def write(
    store: Store, jid: str, name: str, value: Mapping[str, Any], seconds: float | None = None
) -> dict[str, MetadataEntry]:
    """Returns the whole note."""
    return _entries(store.run("note", [jid, name, payload.encode(dict(value)), seconds or ""]))


def read(store: Store, jid: str) -> tuple[dict[str, MetadataEntry], bytes | None]:
    """The note, from its oldest entry, and the record of the job's ending."""
    ending, note = store.read([("GET", store.keys.ending + jid.encode()), ("HGETALL", store.keys.note + jid.encode())])
    return _entries(note), ending


def _entries(flat: Sequence[bytes]) -> dict[str, MetadataEntry]:
    stamped = sorted((value.split(b" ", 1), name) for name, value in zip(flat[::2], flat[1::2], strict=True))
    return {
        name.decode(): MetadataEntry(datetime.fromtimestamp(float(at), UTC), json.loads(value))
        for (at, value), name in stamped
    }
