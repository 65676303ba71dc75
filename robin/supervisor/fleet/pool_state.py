"""The fleet's record of one pool."""

from dataclasses import dataclass

from robin.model.pool_messages import HeldBack
from robin.supervisor.settings import FleetSettings


@dataclass(slots=True)
class PoolState:
    """A pool's settings, its range of children, and what `scaling` remembers about its load."""

    settings: FleetSettings
    minimum: int
    maximum: int
    scaled_by_hand: bool = False  # the range is not that of the settings, until the next rolling restart
    last_command_at: float = 0.0  # by Redis's clock, when the last remote command to scale it was sent
    removed: bool = False  # the latest settings lack it, and it is kept for the children that it still has

    # For growing
    grow_at: float = 0.0  # its newest children get until this time to show what they can do
    held_back: HeldBack | None = None
    largest_child_mb: float = 0.0
    # Sums over its children's reports, in which older reports count for less. They were last updated at `summed_at`.
    busy: float = 0.0
    waiting_for_limit: float = 0.0
    finished: float = 0.0
    refused_by_limit: float = 0.0
    summed_at: float = 0.0

    # For shrinking
    worked_at: float = 0.0  # when one of its children last had a job
    calm_since: float = 0.0  # since when it has not grown, and its jobs have waited little
    measured_at: float = 0.0  # when its backlog was last read
    period_started_at: float = 0.0
    occupied_seconds: float = 0.0  # in this period, the total time for which its children had jobs
    shrunk_at: float | None = None  # None if it has grown since
    reversals: int = 0  # how many times in a row it had to grow soon after shrinking

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def scales(self) -> bool:
        """Whether its count follows its backlog."""
        return self.minimum < self.maximum and not self.removed
