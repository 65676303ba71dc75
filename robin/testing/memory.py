"""An in-memory store for tests. It runs Robin's real Lua scripts on fakeredis, with a clock that can be advanced."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, cast

import hiredis

from robin.errors import ResultTimeout
from robin.features.results.storage import ResultKey
from robin.features.workflows.redis_keys import WorkflowKey
from robin.store.redis.connection import Connection
from robin.store.redis.key_waiters import KeyWaiters
from robin.store.redis.settings import StoreSettings
from robin.store.redis.topology import Topology
from robin.store.scripts import LuaFolder, Scripts
from robin.store.store import Argument, Store

_SCRIPTS_THAT_ENQUEUE = {
    "push",
    "push_one",
    "cron_claim",
    "move_jobs",
    "group_change",
    "workflow_cancel",
    "workflow_retry",
}
_CLOCK_OFFSET_KEY = "robin.testing:ahead"
# Replaces the scripts' own `clock` function. It adds the offset, in microseconds, to Redis's time.
_CLOCK_LUA = f"""local cached_time
local function clock()
  if not cached_time then
    local time = redis.call('TIME')
    local micro = time[1] * 1e6 + time[2] + (redis.call('GET', '{_CLOCK_OFFSET_KEY}') or 0)
    cached_time = {{string.format('%.0f', math.floor(micro / 1e6)), string.format('%.0f', micro % 1e6)}}
  end
  return cached_time
end
"""


class MemoryConnection(Connection):
    """A connection to a private fakeredis server. All threads share it, and `after_send` is called after each use."""

    def __init__(self, topology: Topology, after_send: Callable[[], None]) -> None:
        import fakeredis

        super().__init__(topology)
        client = fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2)
        self._fake_connection: Any = client.connection_pool.make_connection()
        self._lock = threading.RLock()
        self._after_send = after_send

    def send(self, packed: bytes, count: int) -> list[Any]:
        with self._lock:
            self._fake_connection.send_packed_command([packed])
            replies = [self._read_reply() for _ in range(count)]
        self._after_send()
        return replies

    def _read_reply(self) -> Any:
        """Read one reply. An error is returned rather than raised, as hiredis does on a real connection."""
        import redis

        try:
            return self._fake_connection.read_response()
        except redis.exceptions.NoScriptError:
            return hiredis.ReplyError("NOSCRIPT")
        except redis.ResponseError as error:
            return hiredis.ReplyError(str(error))


class MemoryStore(Store):
    """A `Store` that keeps its data in this process. It also acts as its own `KeyWaiters`.

    Args:
        settings: The settings of the real store that this one replaces.
        lua_folders: The features' scripts.
        on_push: Called after each script that may have enqueued jobs.
        on_wait: Called before a caller starts to wait for a job's result.
        skip_time: Moves the clocks forward by so many seconds, in place of a sleep.

    Attributes:
        clock_offset: How many seconds this store's clock is ahead of the real time.
    """

    is_real_redis = False

    def __init__(
        self,
        settings: StoreSettings,
        lua_folders: Sequence[LuaFolder],
        on_push: Callable[[], None],
        on_wait: Callable[[], None],
        skip_time: Callable[[float], None],
    ) -> None:
        super().__init__(settings, lua_folders)
        self.scripts = Scripts(
            self.keys, lua_folders, {"clock": _CLOCK_LUA, "start_delay": "local MAX_START_DELAY = 0"}
        )
        self.clock_offset = 0.0
        self._on_push = on_push
        self._on_wait = on_wait
        self._skip_time = skip_time
        self._waiting_futures: list[tuple[bytes, Future[bytes]]] = []
        self._notify_lock = threading.Lock()
        self._connection = MemoryConnection(self.topology, self._notify_waiters)

    def now(self) -> float:
        """Return the time on this store's clock, in seconds since the epoch."""
        return time.time() + self.clock_offset

    def advance_clock(self, seconds: float) -> None:
        """Move the clock forward. fakeredis expires keys by the real time, so this also shortens every TTL."""
        connection = self._connection
        self.clock_offset += seconds
        connection.call("SET", _CLOCK_OFFSET_KEY, round(self.clock_offset * 1e6))
        for key in connection.call("KEYS", "*"):
            if (ttl_ms := connection.call("PTTL", key)) >= 0:
                connection.call("PEXPIRE", key, round(ttl_ms - seconds * 1000))

    def begin_wait(self, seconds: float) -> float:
        if seconds > 0:
            self._skip_time(seconds)
        return 0.0

    def before_wait(self) -> None:
        self._on_wait()

    def connect(self) -> Connection:
        return self._connection

    def waiters(self) -> KeyWaiters:
        return cast(KeyWaiters, self)

    def run(self, script: str, args: Sequence[Argument] = (), connection: Connection | None = None) -> Any:
        reply = super().run(script, args, self._connection)
        if script in _SCRIPTS_THAT_ENQUEUE:
            self._on_push()
        return reply

    def read(self, commands: Sequence[Any], *, skip_wrong_type: bool = False) -> list[Any]:
        return [self._connection.checked(reply) for reply in self._connection.pipeline(commands)] if commands else []

    @contextmanager
    def expect(self, key: bytes) -> Iterator[Future[bytes]]:
        """Give a future that receives the key's value once the key exists.

        Waiting for the result of a job or a workflow that has not ended raises at once, because no server will run it.
        """
        is_workflow = key.startswith(self.keys.of(WorkflowKey.workflow_end))
        if is_workflow or key.startswith(self.keys.of(ResultKey.result)):
            self.before_wait()
            if not self._connection.call("EXISTS", key):
                what = "workflow" if is_workflow else "job"
                raise ResultTimeout(f"The {what} has not ended, and in this test none runs until drain() or advance().")
        self._waiting_futures.append(waiter := (key, Future[bytes]()))
        try:
            self._notify_waiters()
            yield waiter[1]
        finally:
            self._waiting_futures.remove(waiter)

    def _notify_waiters(self) -> None:
        """Complete the future of each waiter whose key now exists."""
        # The GET below calls this method again, through `after_send`. The lock ends that recursion.
        if not self._notify_lock.acquire(blocking=False):
            return
        try:
            for key, future in list(self._waiting_futures):
                if not future.done() and (value := self._connection.call("GET", key)) is not None:
                    future.set_result(value)
        finally:
            self._notify_lock.release()
