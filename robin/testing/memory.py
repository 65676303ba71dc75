"""A store in memory, on which Robin's own scripts run, with a clock that can be moved on."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, cast

import hiredis

from robin.errors import ResultTimeout
from robin.store.redis.connection import Connection
from robin.store.redis.key_waiters import KeyWaiters
from robin.store.redis.settings import StoreSettings
from robin.store.redis.topology import Topology
from robin.store.scripts import Scripts
from robin.store.store import Store

_AHEAD = "robin.testing:ahead"
_CLOCK = f"""local reading
local function clock()
  if not reading then
    local time = redis.call('TIME')
    local micro = time[1] * 1e6 + time[2] + (redis.call('GET', '{_AHEAD}') or 0)
    reading = {{string.format('%.0f', math.floor(micro / 1e6)), string.format('%.0f', micro % 1e6)}}
  end
  return reading
end
"""


class MemoryLink(Connection):
    """One serves every thread, in turn."""

    def __init__(self, topology: Topology, after: Callable[[], None]) -> None:
        import fakeredis

        super().__init__(topology)
        client = fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2)
        self._fake: Any = client.connection_pool.make_connection()
        self._lock = threading.RLock()
        self._after = after

    def send(self, packed: bytes, count: int) -> list[Any]:
        with self._lock:
            self._fake.send_packed_command([packed])
            replies = [self._reply() for _ in range(count)]
        self._after()
        return replies

    def _reply(self) -> Any:
        import redis

        try:
            return self._fake.read_response()
        except redis.exceptions.NoScriptError:
            return hiredis.ReplyError("NOSCRIPT")
        except redis.ResponseError as error:
            return hiredis.ReplyError(str(error))


class MemoryStore(Store):
    """`on_push` is called after each push, and before anyone waits for a result."""

    takes_servers = False

    def __init__(self, settings: StoreSettings, on_push: Callable[[], None], on_wait: Callable[[], None]) -> None:
        super().__init__(settings)
        self.scripts = Scripts(self.keys, {"now": _CLOCK})
        self.ahead = 0.0
        self._on_push = on_push
        self._on_wait = on_wait
        self._expected: list[tuple[bytes, Future[bytes]]] = []
        self._telling = threading.Lock()
        self._connection = MemoryLink(self.topology, self._tell_waiters)

    def now(self) -> float:
        return time.time() + self.ahead

    def move_on(self, seconds: float) -> None:
        connection, self.ahead = self._connection, self.ahead + seconds
        connection.call("SET", _AHEAD, round(self.ahead * 1e6))
        for key in connection.call("KEYS", "*"):
            if (left := connection.call("PTTL", key)) >= 0:
                connection.call("PEXPIRE", key, round(left - seconds * 1000))

    def connect(self) -> Connection:
        return self._connection

    def waiters(self) -> KeyWaiters:
        return cast(KeyWaiters, self)

    def run(self, script: str, arguments: Sequence[str | bytes | int | float] = ()) -> Any:
        reply = self.scripts.run(self._connection, script, arguments)
        if script in ("push", "push_one", "cron_claim", "shift"):
            self._on_push()
        return reply

    def read(self, commands: Sequence[Any]) -> list[Any]:
        return [self._connection.checked(reply) for reply in self._connection.pipeline(commands)] if commands else []

    @contextmanager
    def expect(self, key: bytes) -> Iterator[Future[bytes]]:
        if key.startswith(self.keys.ending):
            self._on_wait()
            if not self._connection.call("EXISTS", key):
                raise ResultTimeout("The job has not ended, and in this test none runs until drain() or advance().")
        self._expected.append(waiter := (key, Future[bytes]()))
        try:
            self._tell_waiters()
            yield waiter[1]
        finally:
            self._expected.remove(waiter)

    def _tell_waiters(self) -> None:
        if not self._telling.acquire(blocking=False):
            return
        try:
            for key, future in list(self._expected):
                if not future.done() and (value := self._connection.call("GET", key)) is not None:
                    future.set_result(value)
        finally:
            self._telling.release()
