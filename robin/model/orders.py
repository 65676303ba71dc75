"""What a swarm's master can tell a child, beyond what a signal can say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from robin.model.pool_messages import SwarmView


@dataclass(frozen=True, slots=True)
class Order:
    """One order. It is sent as JSON between releases, so the names here keep their spelling.

    The kinds are:
        stop_fetching: Take no more jobs.
        drain: You are replaced. Exit once your jobs have finished, or after `timeout` seconds if that is not None.
            A TERM follows the first such order, so that the app's handler for it runs, and does not mean "shut down".
            If it is `unhurried`, do not ask your jobs to end early until that timeout is near.
        shut_down: The swarm is stopping, so the next TERM has its usual meaning.
        update_view: The swarm's pools have changed, or who is to read their backlogs. `view` is the news.
    """

    kind: Literal["stop_fetching", "drain", "shut_down", "update_view"]
    timeout: float | None = None
    unhurried: bool = False
    view: SwarmView | None = None

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> Self:
        view = SwarmView.from_json(sent["view"]) if sent.get("view") else None
        return cls(sent["kind"], sent["timeout"], sent.get("unhurried", False), view)
