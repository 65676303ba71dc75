"""Pushes a steady, mixed load, and writes down what Redis accepted."""

import itertools
import random
import threading
import time
from contextlib import suppress
from typing import Any

import robin
from chaos.ledger import Ledger

# Each kind's weight, and the jobs in one of its pushes.
_MIX = {
    "plain": (8, 200),
    "scheduled": (2, 100),
    "failing": (2, 20),
    "unique": (2, 20),
    "batched": (2, 100),
    "async": (2, 100),
    "iterable": (1, 2),
}
_NAMES = {"scheduled": "plain", "unique": "plain", "batched": "plain"}


class Load(threading.Thread):
    def __init__(self, settings: dict[str, Any], ledger: Ledger, rate: float, seed: int) -> None:
        super().__init__(daemon=True)
        self.enough = threading.Event()
        self.error: BaseException | None = None
        self._app = robin.Robin(**settings, heartbeat_interval=0.3, heartbeat_ttl=3, connect_timeout=1, read_timeout=2)
        self._callback = self._app.remote("callback", queue="callbacks")(lambda status, event: None)
        self._ledger = ledger
        self._rate = rate
        self._random = random.Random(seed)
        self._numbers = itertools.count()

    def run(self) -> None:
        try:
            while not self.enough.is_set():
                (kind,) = self._random.choices(list(_MIX), [weight for weight, _ in _MIX.values()])
                due = time.monotonic() + _MIX[kind][1] / self._rate
                with suppress(robin.StoreError):
                    self._batch() if kind == "batched" else self._push(kind)
                time.sleep(max(0.0, due - time.monotonic()))
        except BaseException as error:
            self.error = error

    def _push(self, kind: str) -> None:
        numbers, handles = list(itertools.islice(self._numbers, _MIX[kind][1])), []
        try:
            with self._app.together():
                for number in numbers:
                    options: dict[str, Any] = {"wait": self._random.random()} if kind == "scheduled" else {}
                    if kind == "unique":
                        options = {"kwargs": {"key": number % 7}, "unique_for": 3600, "unique_args": lambda _, key: key}
                    options |= {"retry": 1} if kind == "failing" else {}
                    handles.append(self._app.push(_NAMES.get(kind, kind), [number], **options))
        except robin.ReplyLost:
            self._ledger.in_doubt.update(dict.fromkeys(numbers, kind))
            raise
        self._ledger.accepted.update({n: kind for n, each in zip(numbers, handles, strict=True) if each.pushed})

    def _batch(self) -> None:
        batch = self._app.batch()
        for event in ("success", "complete"):
            batch.on(event, self._callback, event)
        self._ledger.batches[batch.bid] = "broken"
        with suppress(robin.BatchError):
            with batch:
                self._push("batched")
                self._push("batched")
                self._ledger.batches[batch.bid] = "in doubt"
            self._ledger.batches[batch.bid] = "closed"
