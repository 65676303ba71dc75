"""Pushes on their way to one store."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias, cast

from robin.client.scope import PushScope
from robin.errors import DurabilityTimeout, RedisUnavailable, ReplyLost, StoreError
from robin.model.operation import Operation
from robin.model.payload import Payload, decode
from robin.store import push
from robin.store.durability import Durability
from robin.store.push import NewJobs, PushPart
from robin.store.store import Store

Part: TypeAlias = PushPart | Callable[[], Operation]
"""Jobs or an operation. A function stands for an operation that is not known until the request is sent."""

ReplyCallback: TypeAlias = Callable[[Mapping[str, str]], None]
"""Called once a push is in Redis, with what Redis rejected: such as a duplicate's jid, mapped to the original's."""

_RESEND_GAP = 0.05


class CommitFlag:
    """Records whether a database transaction has committed. The transaction calls it when it does."""

    committed = False

    def __call__(self) -> None:
        """Record the commit."""
        self.committed = True

    def has_rolled_back(self) -> bool:
        """Whether it is already known that the flag will never be set."""
        return False


class _Section(NamedTuple):
    """Consecutive pushes that were made in the same transactions. They are sent only if all of those commit."""

    commit_flags: tuple[CommitFlag, ...]
    parts: list[Part]
    callbacks: list[ReplyCallback]

    def add(self, part: Part) -> None:
        """Add a part. Jobs join the last part if they go to the same place, so a long block takes little memory."""
        last = self.parts[-1] if self.parts else None
        if not isinstance(part, NewJobs):
            self.parts.append(part)
        elif isinstance(last, NewJobs) and last._replace(bodies=()) == part._replace(bodies=()):
            cast(list[bytes], last.bodies).extend(part.bodies)
        else:
            self.parts.append(part._replace(bodies=list(part.bodies)))


@dataclass(slots=True)
class PushRequest:
    """What one round trip stores, in one atomic step.

    Attributes:
        store: Where it goes.
        can_buffer: Whether `reliable_push` may hold it in memory while Redis is unreachable.
        can_resend: Whether it is harmless to send it again, after its reply was lost.
        durability: What must have it before `send` returns. `None` until the client has applied its setting.
        scopes: The push scopes in which a `together` block collected it.
    """

    store: Store
    can_buffer: bool = True
    can_resend: bool = True
    durability: Durability | None = None
    _sections: list[_Section] = field(default_factory=list)
    scopes: frozenset[PushScope] = frozenset()

    @classmethod
    def of(
        cls,
        store: Store,
        parts: Sequence[Part],
        *callbacks: ReplyCallback,
        can_buffer: bool = False,
        can_resend: bool = False,
        durability: Durability | None = None,
    ) -> "PushRequest":
        """Make a request for one push."""
        return cls(
            store, can_buffer, can_resend, durability, [_Section((), list(parts), list(callbacks))] if parts else []
        )

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to send."""
        return not self._sections

    @property
    def awaits_commit(self) -> bool:
        """Whether any of its pushes was made in a database transaction."""
        return any(each.commit_flags for each in self._sections)

    def extend(self, other: "PushRequest", commit_flag: CommitFlag | None = None) -> None:
        """Add another request's pushes. With a `commit_flag`, they are sent only if that transaction commits."""
        for section in other._sections:
            flags = (*section.commit_flags, commit_flag) if commit_flag else section.commit_flags
            if not (self._sections and self._sections[-1].commit_flags == flags):
                self._sections.append(_Section(flags, [], []))
            for part in section.parts:
                self._sections[-1].add(part)
            self._sections[-1].callbacks.extend(section.callbacks)
        self.scopes |= other.scopes
        self.can_buffer &= other.can_buffer
        self.can_resend &= other.can_resend or other.is_empty
        if other.durability is not None:
            self.durability = other.durability | (self.durability or frozenset())

    def drop_rolled_back(self) -> None:
        """Remove the pushes whose transactions did not commit."""
        self._sections = [each for each in self._sections if all(flag.committed for flag in each.commit_flags)]

    def without_rolled_back(self) -> "PushRequest":
        """Return the request without the pushes whose savepoints have rolled back."""
        kept = [each for each in self._sections if not any(flag.has_rolled_back() for flag in each.commit_flags)]
        return replace(self, _sections=kept)

    def callbacks(self) -> list[ReplyCallback]:
        """Everything that is to be told of the reply."""
        return [callback for each in self._sections for callback in each.callbacks]

    def has_callback(self, callback: ReplyCallback) -> bool:
        """Whether `callback` will be told of the reply."""
        return any(callback in each.callbacks for each in self._sections)

    def parts(self) -> list[PushPart]:
        """Its jobs and operations, in order."""
        return [part() if callable(part) else part for each in self._sections for part in each.parts]

    def send(self, waited: float = 0.0) -> None:
        """Store it. A delay counts from the push, so it is shortened by the seconds that the request has `waited`."""
        parts = self.parts()
        if waited:
            parts = [_shorten_wait(part, waited) for part in parts]
        try:
            rejected = push.push(self.store, parts, self.durability or frozenset())
        except (RedisUnavailable, ReplyLost) as error:
            if isinstance(error, DurabilityTimeout):
                raise
            if self.store.is_partitioned:
                self.store.partitions.avoid(self.store, error)
            if not (self.can_resend and isinstance(error, ReplyLost)):
                raise
            rejected = self._resend(parts, error)
        self.receive_reply(rejected)

    def receive_reply(self, rejected: Mapping[str, str]) -> None:
        """Tell every callback that the request is in Redis."""
        for callback in self.callbacks():
            callback(rejected)

    def count(self) -> int:
        """The number of its jobs."""
        return sum(len(jobs.bodies) for jobs in self._new_jobs())

    def payloads(self) -> list[Payload]:
        """Its jobs, as they would be stored."""
        return [decode(body + b"}") for jobs in self._new_jobs() for body in jobs.bodies]

    def _resend(self, parts: Sequence[PushPart], lost: ReplyLost) -> dict[str, str]:
        """Keep trying for `connect_timeout`. No other error may be raised, as it would say that nothing was stored."""
        give_up_at = time.monotonic() + self.store.settings.connect_timeout
        while True:
            try:
                return push.push(self.store, parts, self.durability or frozenset())
            except DurabilityTimeout:
                raise
            except StoreError as error:
                if not isinstance(error, ReplyLost | RedisUnavailable) or time.monotonic() >= give_up_at:
                    raise lost from error
            time.sleep(_RESEND_GAP)

    def _new_jobs(self) -> Iterator[NewJobs]:
        return (part for each in self._sections for part in each.parts if isinstance(part, NewJobs))


def _shorten_wait(part: PushPart, seconds: float) -> PushPart:
    return part._replace(wait=part.wait - seconds) if isinstance(part, NewJobs) and part.wait else part
