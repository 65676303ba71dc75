"""Follows each request for a rolling restart, by its number, until it has a result."""

from dataclasses import dataclass, field

_RESULTS_KEPT = 32


@dataclass(slots=True)
class RestartRequests:
    """Requests that wait together are served together, by one trial and one roll."""

    last_request: int = 0
    waiting: list[int] = field(default_factory=list)
    in_preflight: list[int] = field(default_factory=list)
    rolling: list[int] = field(default_factory=list)
    results: dict[str, str | None] = field(default_factory=dict)  # None for success, or why it failed

    @property
    def in_progress(self) -> bool:
        return bool(self.waiting or self.in_preflight or self.rolling)

    def add_request(self) -> None:
        self.last_request += 1
        self.waiting.append(self.last_request)

    def move(self, source: list[int], target: list[int]) -> None:
        target += source
        source.clear()

    def finish(self, requests: list[int], failure: str | None) -> None:
        self.results.update(dict.fromkeys(map(str, requests), failure))
        self.results = dict(list(self.results.items())[-max(_RESULTS_KEPT, len(requests)) :])
        requests.clear()

    def fail_all(self, failure: str) -> None:
        self.move(self.waiting, self.rolling)
        self.move(self.in_preflight, self.rolling)
        self.finish(self.rolling, failure)
