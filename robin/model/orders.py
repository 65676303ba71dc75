"""What a swarm's master can tell a child, beyond what a signal can say."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Order:
    """One order. It is sent as JSON between releases, so the names here keep their spelling.

    The kinds are:
        stop_fetching: Take no more jobs.
        drain: You are replaced. Exit once your jobs have finished, or after `timeout` seconds if that is not None.
            A TERM follows the first such order, so that the app's handler for it runs, and does not mean "shut down".
        shut_down: The swarm is stopping, so the next TERM has its usual meaning.
    """

    kind: Literal["stop_fetching", "drain", "shut_down"]
    timeout: float | None = None
