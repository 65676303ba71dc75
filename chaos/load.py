"""Pushes a steady, mixed load, and writes down what Redis accepted."""

import itertools
import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import robin
from chaos import groups, workflows
from chaos.kinds import BATCH_EVENTS, LARGE_JOB_BYTES, typed_values
from chaos.ledger import Ledger
from chaos.outbox import IS_SUPPORTED, SharedOutbox
from chaos.scenario import Scenario
from chaos.streams import Readers

# Each kind's weight, and the jobs in one of its pushes.
_MIX = {
    "plain": (8, 200),
    "single": (3, 20),
    "scheduled": (2, 100),
    "failing": (2, 20),
    "unique": (2, 20),
    "batched": (2, 100),
    "async": (2, 100),
    "typed": (2, 100),
    "iterable": (1, 2),
    "emitting": (3, 2),
}
_NAMES = {"scheduled": "plain", "unique": "plain", "batched": "plain", "outbox": "plain", "keyed": "plain"}
_KEY_COUNTS = {"unique": 7, **groups.KEYS}
if IS_SUPPORTED:
    _MIX |= {"outbox": (3, 30), "keyed": (2, 30)}
if workflows.IS_SUPPORTED:
    _MIX |= {"workflows": (10, 20)}

# The pushes in one round of rough jobs: the kinds that go together, and how many of each.
_ROUND = [
    {f"{prefix}{kind}": count for kind, count in push.items()}
    for prefix in ("", "async_")
    for push in (
        {"fork_exit": 1, "fork_return": 1, "fork_raise": 1},
        {"log_loop": 3},
        {"bind_context": 20},
        {"leak": 8},
        {"hold_gil": 1, "timed": 12},
        {"large": 4},
        {"push": 30},
        {"long": 1},
        {"slow_resource": 2},
        {"crash": 1, "timed": 6},
    )
]
_ROUND_SECONDS = 12.0
_ROUND_EVERY_SECONDS = 20.0  # the rest of this time is for the crashing jobs to reach the dead set
_FRESH_PROCESS_SLOWDOWN = 3  # two children that each start afresh for every job need most of a minute for a round


def _push_sizes(jobs_per_second: float, *, is_partitioned: bool) -> dict[str, int]:
    """The jobs in one push of each kind.

    With partitions, small pushes take most of the load's time: a keyed job is two round trips of its own, and the
    servers keep the machine busier. So there are fewer keyed jobs, and larger pushes of plain ones make up the rate.
    """
    sizes = {kind: size for kind, (_, size) in _MIX.items()}
    if is_partitioned:
        sizes |= {"keyed": 6, "plain": max(sizes["plain"], round(jobs_per_second / 2))}
    return sizes


def blocks_by_key(kinds: Mapping[int, str]) -> list[dict[int, str]]:
    """Divide jobs, given by number, into blocks that each fit one partition. A key's jobs stay in their order."""
    blocks: defaultdict[object, dict[int, str]] = defaultdict(dict)
    for number, kind in kinds.items():
        if kind in _KEY_COUNTS:
            blocks[kind, number % _KEY_COUNTS[kind]][number] = kind
        else:
            blocks[number if kind == "keyed" else None][number] = kind
    return list(blocks.values())


class Load(threading.Thread):
    def __init__(
        self,
        settings: dict[str, Any],
        scenario: Scenario,
        ledger: Ledger,
        folder: Path,
        *,
        jobs: int,
        seconds: float,
        seed: int,
    ) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self.error: BaseException | None = None
        self._app = robin.Robin(**settings, heartbeat_interval=0.3, heartbeat_ttl=3, connect_timeout=1, read_timeout=2)
        self._callback = self._app.remote("callback", queue="callbacks")(lambda status, event: None)
        self.outbox = SharedOutbox(self._app, folder)
        self.outbox.create_table()
        self._groups = groups.define(self._app) if groups.IS_SUPPORTED else {}
        self._push_grouped_at = 0.0
        self.readers = Readers()
        self.workflows = workflows.Workflows(self._app)
        self._is_partitioned = "partitions" in settings
        self._ledger = ledger
        self._scenario = scenario
        self._jobs = jobs
        self._rate = jobs / seconds
        self._sizes = _push_sizes(self._rate, is_partitioned=self._is_partitioned)
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        gap = _ROUND_EVERY_SECONDS * (_FRESH_PROCESS_SLOWDOWN if scenario.has_fresh_processes else 1)
        rounds = max(1, int(seconds / gap)) if scenario.rough else 0
        self._rough_pushes = deque(
            (number * gap + place * _ROUND_SECONDS / len(_ROUND), push)
            for number in range(rounds)
            for place, push in enumerate(self._random.sample(_ROUND, len(_ROUND)))
        )

    @property
    def has_pushed_enough(self) -> bool:
        return len(self._ledger.accepted) >= self._jobs and not self._rough_pushes

    def is_settled(self) -> bool:
        """Whether nothing that it began will enqueue more jobs."""
        return self.outbox.is_empty() and self.workflows.are_at_rest()

    def run(self) -> None:
        started_at = time.monotonic()
        special = {
            "batched": self._batch,
            "outbox": self._commit,
            "keyed": self._push_twice,
            "single": self._push_singly,
        }
        special["workflows"] = lambda: self.workflows.start(next(self._numbers))
        unused, weights = list(_MIX), [weight for weight, _ in _MIX.values()]
        try:
            while not self.stopping.is_set():
                # One of each comes first, so that a short run leaves none out.
                kind = unused.pop() if unused else self._random.choices(list(_MIX), weights)[0]
                due = time.monotonic() + self._sizes[kind] / self._rate
                with suppress(robin.StoreError):
                    while self._rough_pushes and self._rough_pushes[0][0] <= time.monotonic() - started_at:
                        self._push_rough()
                    if self._groups and self._push_grouped_at <= time.monotonic():
                        self._push_grouped()
                    special[kind]() if kind in special else self._push({kind: self._sizes[kind]})
                time.sleep(max(0.0, due - time.monotonic()))
        except BaseException as error:
            self.error = error

    def _push_rough(self) -> None:
        """Make the next rough push. One that is refused stays next, so that no kind is left out."""
        with suppress(robin.ReplyLost):
            self._push(self._rough_pushes[0][1])
        self._rough_pushes.popleft()

    def _push_grouped(self) -> None:
        """Push to every key, and pause one of them for a moment, as an operator may.

        The wait for the next such push begins when this one ends. Otherwise slow ones would leave no time for the rest.
        """
        try:
            self._push(groups.JOBS_PER_PUSH)
        finally:
            self._push_grouped_at = time.monotonic() + groups.PUSH_EVERY_SECONDS
        kind = self._random.choice(list(groups.KEYS))
        self._groups[kind][self._random.randrange(groups.KEYS[kind])].pause(for_=0.3)

    def _push(self, counts: Mapping[str, int]) -> None:
        kinds = {next(self._numbers): kind for kind, count in counts.items() for _ in range(count)}
        for block in self._blocks(kinds):
            self._push_together(block)

    def _blocks(self, kinds: dict[int, str]) -> list[dict[int, str]]:
        """Divide jobs into `together` blocks."""
        return blocks_by_key(kinds) if self._is_partitioned else [kinds]

    def _push_singly(self) -> None:
        """Outside a block, a push that finds its partition down goes to another."""
        for number in itertools.islice(self._numbers, self._sizes["single"]):
            self._ledger.pushed_at[number] = time.monotonic()
            try:
                self._push_one(number, "plain")
            except robin.ReplyLost:
                self._ledger.in_doubt[number] = "plain"
                raise
            self._ledger.accepted[number] = "plain"

    def _push_together(self, kinds: dict[int, str]) -> None:
        self._ledger.pushed_at.update(dict.fromkeys(kinds, time.monotonic()))
        try:
            with self._app.together():
                handles = {number: self._push_one(number, kind) for number, kind in kinds.items()}
        except robin.ReplyLost:
            self._ledger.in_doubt.update(kinds)
            raise
        self._ledger.accepted.update({number: kind for number, kind in kinds.items() if handles[number].pushed})
        for number in (number for number, kind in kinds.items() if kind == "emitting"):
            self.readers.start(number, handles[number])

    def _push_one(self, number: int, kind: str) -> Any:
        options = self._scenario.job_options(kind)
        if kind == "scheduled":
            options["wait"] = self._random.random()
        elif kind == "typed":
            options["kwargs"] = {"values": typed_values(number)}
        elif kind == "keyed":
            options["idempotency_key"] = str(number)
        elif kind in self._groups:
            options |= {"group": self._groups[kind], "group_key": groups.key_of(kind, number)}
        elif kind == "unique":
            key = number % _KEY_COUNTS["unique"]
            options |= {"kwargs": {"key": key}, "unique_for": 3600, "unique_args": lambda _, key: key}
        args = [number, "x" * LARGE_JOB_BYTES] if kind.endswith("large") else [number]
        return self._app.push(_NAMES.get(kind, kind), args, **options)

    def _commit(self) -> None:
        """The commit accepts the jobs, whatever state Redis is in. One transaction in five rolls back."""
        numbers = [next(self._numbers) for _ in range(self._sizes["outbox"])]
        self._ledger.pushed_at.update(dict.fromkeys(numbers, time.monotonic()))
        with self.outbox.transaction(push_after_commit=self._random.random() < 0.5) as session:
            for number in numbers:
                self._push_one(number, "outbox")
            if self._random.random() < 0.8:
                session.commit()
                self._ledger.accepted.update(dict.fromkeys(numbers, "outbox"))

    def _push_twice(self) -> None:
        """Push jobs that have idempotency keys, and repeat that whether it returned or raised."""
        kinds = {next(self._numbers): "keyed" for _ in range(self._sizes["keyed"])}
        self._ledger.pushed_at.update(dict.fromkeys(kinds, time.monotonic()))
        for block in self._blocks(kinds) * 2:
            try:
                with self._app.together():
                    for number in block:
                        self._push_one(number, "keyed")
                self._ledger.accepted.update(block)
            except robin.ReplyLost:
                self._ledger.in_doubt.update(block)
            except robin.StoreError:
                continue
        for number in filter(self._ledger.accepted.get, kinds):
            self._ledger.in_doubt.pop(number, None)

    def _batch(self) -> None:
        batch = self._app.batch()
        for event in BATCH_EVENTS:
            batch.on(event, self._callback, event)
        self._ledger.batches[batch.bid] = "broken"
        with suppress(robin.BatchError):
            with batch:
                self._push({"batched": self._sizes["batched"]})
                self._push({"batched": self._sizes["batched"]})
                self._ledger.batches[batch.bid] = "in doubt"
            self._ledger.batches[batch.bid] = "closed"
