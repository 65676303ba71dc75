"""How many jobs to fetch beyond those for the workers that wait."""

HORIZON = 0.004
"""A capsule holds at most this many seconds of work that no worker has started, or one round trip's if longer."""


class PrefetchWindow:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.size = 0
        self._finished = 0.0
        self._seconds = 0.0

    def adapt(self, finished: int, seconds: float, round_trip: float, most: int) -> None:
        """Take in that `finished` jobs ended in the `seconds` between the last reply and this request."""
        # Halving the past each time lets a long wait outweigh several slow jobs that happen to end together.
        self._finished = self._finished / 2 + finished
        self._seconds = self._seconds / 2 + seconds
        fitting = self._finished / max(self._seconds, 1e-6) * max(HORIZON, round_trip)
        self.size = int(min(fitting, max(1, 2 * self.size), most))
