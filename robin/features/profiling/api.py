"""`app.profiles`: the runs that were profiled."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from robin.features.profiling import firefox
from robin.features.profiling import storage as profiles
from robin.features.profiling.sampler import Frame, unpack
from robin.store.store import Store


@dataclass(frozen=True, slots=True)
class Profile:
    """The profile of one run of a job.

    Attributes:
        jid: The job's ID.
        name: The job's name.
        label: The label that was given with the job's `profile` option.
        at: When the run ended, in UTC.
        seconds: How long the run took.
        failed: Whether the run raised an exception.
    """

    jid: str
    name: str
    label: str
    at: datetime
    seconds: float
    failed: bool
    _store: Store = field(repr=False, compare=False)

    def stacks(self) -> list[tuple[list[Frame], float]]:
        """Read the call stacks that were sampled.

        Returns:
            Pairs of a stack, with its outermost frame first, and the seconds spent in it. The list is empty if the
            profile has expired.
        """
        packed = profiles.data(self._store, self.jid)
        return unpack(packed) if packed else []

    def firefox(self) -> dict[str, Any]:
        """Convert the profile to the format of the Firefox Profiler.

        Returns:
            A dict that the Firefox Profiler can open once it is saved as JSON.
        """
        return firefox.to_gecko_format(self.name, self.at.timestamp() - self.seconds, self.stacks())


class Profiles(Mapping[str, Profile]):
    """`app.profiles`: a mapping from a job's jid to its `Profile`, newest first."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __getitem__(self, jid: str) -> Profile:
        return self._read_all()[jid]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read_all())

    def __len__(self) -> int:
        return len(self._read_all())

    def values(self) -> ValuesView[Profile]:
        """Return every profile, newest first, with one read of the list from Redis."""
        return self._read_all().values()

    def items(self) -> ItemsView[str, Profile]:
        """Return every `(jid, profile)` pair, newest first, with one read of the list from Redis."""
        return self._read_all().items()

    def _read_all(self) -> dict[str, Profile]:
        return {
            jid: Profile(
                jid,
                summary["name"],
                summary["label"],
                datetime.fromtimestamp(at, UTC),
                summary["seconds"],
                summary["failed"],
                self._store,
            )
            for jid, at, summary in profiles.listed(self._store)
        }
