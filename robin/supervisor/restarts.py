"""Follows each request for a rolling restart, by its number, until it has a result."""

from dataclasses import dataclass, field

_RESULTS_KEPT = 32


@dataclass(slots=True)
class Restarts:
    """Requests that wait together are served together, by one trial and one roll."""

    asked: int = 0
    waiting: list[int] = field(default_factory=list)
    on_trial: list[int] = field(default_factory=list)
    rolling: list[int] = field(default_factory=list)
    results: dict[str, str | None] = field(default_factory=dict)  # None for success, or why it failed

    @property
    def open(self) -> bool:
        return bool(self.waiting or self.on_trial or self.rolling)

    def ask(self) -> None:
        self.asked += 1
        self.waiting.append(self.asked)

    def advance(self, source: list[int], target: list[int]) -> None:
        target += source
        source.clear()

    def finish(self, requests: list[int], failure: str | None) -> None:
        self.results.update(dict.fromkeys(map(str, requests), failure))
        self.results = dict(list(self.results.items())[-max(_RESULTS_KEPT, len(requests)) :])
        requests.clear()

    def abandon(self, failure: str) -> None:
        self.advance(self.waiting, self.rolling)
        self.advance(self.on_trial, self.rolling)
        self.finish(self.rolling, failure)
