"""A set of worker threads, and the queues that they work."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from robin import outcome
from robin.errors import Shutdown, StoreError
from robin.outcome import DONE, Outcome
from robin.worker.exchange import Exchange, Fetched
from robin.worker.executor import Executor, release
from robin.worker.lanes import Lanes
from robin.worker.outage import pause_after
from robin.worker.seat import Seat
from robin.worker.shared import Shared

_AFTER_OWN_FAULT = 60.0


class Capsule:
    def __init__(
        self, shared: Shared, lanes: Lanes, exchange: Exchange, executor: Executor, new_seat: Callable[[], Seat]
    ) -> None:
        self.exchange = exchange
        self.seats: set[Seat] = set()
        self._shared = shared
        self._lanes = lanes
        self._executor = executor
        self._new_seat = new_seat
        self._turn = threading.Lock()  # whoever has it fetches for all who wait
        self._waiting: set[Seat] = set()

    def start(self) -> None:
        self.exchange.start()
        for _ in range(self._shared.config.concurrency):
            self._add_worker()

    def replace(self, seat: Seat) -> None:
        """Keep the capacity that a stuck job takes up. Its thread ends when its call does."""
        seat.active = False
        self._add_worker()

    def quiet(self) -> None:
        self.exchange.give_back()
        self._lanes.wake()

    def interrupt(self) -> None:
        for seat in list(self.seats):
            if run := seat.run:
                seat.interrupt(run, Shutdown)

    def join(self, deadline: float) -> bool:
        """Wait for the workers, other than stuck ones, to end. Returns whether they did."""
        while any(not seat.stuck for seat in list(self.seats)):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
        return True

    def close(self) -> None:
        self.exchange.stop()
        if self._turn.acquire(blocking=False):
            self._lanes.close()
            self._turn.release()

    def _add_worker(self) -> None:
        seat = self._new_seat()
        thread = threading.Thread(target=self._work, args=(seat,), name=f"robin-worker-{seat.number}", daemon=True)
        self.seats.add(seat)
        try:
            thread.start()
        except RuntimeError:
            self.seats.discard(seat)
            raise

    def _work(self, seat: Seat) -> None:
        seat.thread = threading.get_ident()
        take, run, settle = self.exchange.ready.popleft, self._executor.run, self.exchange.settle
        while seat.active:
            try:
                field, raw, queue = take()
            except IndexError:
                raw = b""
                if (fetched := self._wait_for_job(seat)) is None:
                    break
                field, raw, queue = fetched
                del fetched
            try:
                result = run(seat, field, raw, queue)
            except BaseException as fault:  # Robin's own, such as MemoryError: a job's come back as outcomes
                self._shared.hooks.report(fault, "robin")
                result = outcome.Reschedule(raw, _AFTER_OWN_FAULT)
            settle(field, result)
            if result is not DONE:
                self._conclude(result)
                del result
        self.seats.discard(seat)

    def _conclude(self, result: Outcome) -> None:
        if isinstance(result, outcome.Die | outcome.Discard):
            if self._shared.hooks.has("death") or self._shared.hooks.has("event"):
                with suppress(StoreError):  # the exchange keeps trying, and reports it
                    self.exchange.flush()
            self._executor.announce(result)
        if isinstance(result, outcome.Retry | outcome.Die | outcome.Discard):
            release(result.error)

    def _wait_for_job(self, seat: Seat) -> Fetched | None:
        """The next job, or None once the process is quiet."""
        quiet, failures = self._shared.quiet, 0
        self._waiting.add(seat)
        with self._turn:
            try:
                while not quiet.is_set():
                    with suppress(IndexError):
                        return self.exchange.ready.popleft()
                    try:
                        if fetched := self.exchange.fetch(self._waiting.__len__):
                            return fetched
                        failures = 0
                    except Exception as error:
                        self._shared.outage.failed(error)
                        failures += 1
                        quiet.wait(pause_after(failures))
                return None
            finally:
                self._waiting.discard(seat)
