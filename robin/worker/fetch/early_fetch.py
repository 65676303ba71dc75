"""A fetch that is sent while the workers still have jobs, so that Redis and the workers are busy at the same time."""

from collections.abc import Callable, Sequence

from robin.store.inflight import FetchResult
from robin.store.transitions import Transition
from robin.worker.fetch.intake import Intake

MIN_WINDOW = 32
"""A capsule fetches early once it prefetches this many jobs. With slower jobs, a round trip's wait hardly counts."""


class EarlyFetch:
    """A request that Redis has been sent. Whichever thread next uses the connection must call `read_reply` first.

    Args:
        receive: Waits for the reply.
        count: How many jobs were asked for. They have been reserved in `intake`.
        intake: In a swarm, the limit on the jobs that the process takes.
        expires_at: When its jobs must go back if no worker has taken them, by the monotonic clock.

    Attributes:
        results: Its jobs, once the reply has been read. There are none if the reply was lost.
    """

    def __init__(
        self, receive: Callable[[], Sequence[FetchResult] | None], count: int, intake: Intake | None, expires_at: float
    ) -> None:
        self.results: Sequence[FetchResult] = ()
        self.expires_at = expires_at
        self._receive = receive
        self._count = count
        self._intake = intake
        self._is_outstanding = True

    def read_reply(self) -> None:
        """Wait for the reply, unless that has been done."""
        if not self._is_outstanding:
            return
        self._is_outstanding = False
        try:
            self.results = self._receive() or ()
        finally:
            if self._intake:
                self._intake.settle(self._count, sum(len(result.jobs) for result in self.results))

    def withdraw(self) -> list[Transition]:
        """Give up its jobs, and return the moves that put them back."""
        moves = [Transition(each, "unstarted") for result in self.results for each in result.inflight_ids]
        if self._intake:
            self._intake.settle(0, -len(moves))
        return moves
