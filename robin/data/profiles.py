"""`app.profiles`: the runs that were profiled."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from robin.store import profiles
from robin.store.store import Store
from robin.telemetry import firefox
from robin.telemetry.profiling import Frame, unpack


@dataclass(frozen=True, slots=True)
class Profile:
    jid: str
    name: str
    label: str
    at: datetime
    seconds: float
    failed: bool
    _store: Store = field(repr=False, compare=False)

    def stacks(self) -> list[tuple[list[Frame], float]]:
        """Each stack that was seen, from the outermost frame, with its seconds. Empty once the profile is gone."""
        packed = profiles.data(self._store, self.jid)
        return unpack(packed) if packed else []

    def firefox(self) -> dict[str, Any]:
        """As JSON, the Firefox Profiler opens this."""
        return firefox.profile_of(self.name, self.at.timestamp() - self.seconds, self.stacks())


class Profiles(Mapping[str, Profile]):
    """By jid, from the newest."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __getitem__(self, jid: str) -> Profile:
        return self._all()[jid]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def values(self) -> ValuesView[Profile]:
        return self._all().values()

    def items(self) -> ItemsView[str, Profile]:
        return self._all().items()

    def _all(self) -> dict[str, Profile]:
        return {
            jid: Profile(
                jid,
                each["name"],
                each["label"],
                datetime.fromtimestamp(at, UTC),
                each["seconds"],
                each["failed"],
                self._store,
            )
            for jid, at, each in profiles.listed(self._store)
        }
