"""Samples one run with pyinstrument, and sums the time of each stack."""

import functools
import os
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import orjson

from robin import errors
from robin.model.text import shorten

_MAX_STACKS = 20_000
_MAX_DEPTH = 200
_OWN_CODE = os.path.dirname(errors.__file__) + os.sep
_one_at_a_time = threading.Lock()


class Frame(NamedTuple):
    function: str
    file: str
    line: int


class Sampler:
    """`seconds` stays None if another run was being profiled."""

    def __init__(self) -> None:
        self.seconds: float | None = None
        self._stacks: dict[tuple[str, ...], float] = {}

    def around(self, function: Callable[..., Any], *, is_async: bool) -> Callable[..., Any]:
        def profiled(*args: Any, **kwargs: Any) -> Any:
            with self._sampling():
                return function(*args, **kwargs)

        async def profiled_async(*args: Any, **kwargs: Any) -> Any:
            with self._sampling():
                return await function(*args, **kwargs)

        return profiled_async if is_async else profiled

    def packed(self) -> bytes:
        frames: dict[str, int] = {}
        stacks = [
            [[frames.setdefault(each, len(frames)) for each in stack], took] for stack, took in self._stacks.items()
        ]
        return zlib.compress(orjson.dumps({"frames": [_frame(each) for each in frames], "stacks": stacks}))

    @contextmanager
    def _sampling(self) -> Iterator[None]:
        if not _one_at_a_time.acquire(blocking=False):
            yield
            return
        try:
            began, profiler = time.monotonic(), _profiler_class()(self._absorb)
            profiler.start()
            try:
                yield
            finally:
                self._absorb(profiler.stop().frame_records)
                self.seconds = time.monotonic() - began
        finally:
            _one_at_a_time.release()

    def _absorb(self, samples: list[tuple[list[str], float]]) -> None:
        for frames, seconds in samples:
            names = [frame.partition("\1")[0] for frame in frames]
            start = next(
                (place for place, name in enumerate(names) if name.startswith("profiled") and __file__ in name), None
            )
            inside = names[start + 1 :] if start is not None else []
            while inside and _OWN_CODE in inside[0]:
                del inside[0]
            if stack := tuple(inside[:_MAX_DEPTH]):
                stack = stack if stack in self._stacks or len(self._stacks) < _MAX_STACKS else (stack[0], "[more]")
                self._stacks[stack] = self._stacks.get(stack, 0) + seconds
        samples.clear()


@functools.cache
def _profiler_class() -> Any:
    from pyinstrument import Profiler

    class Summing(Profiler):
        """pyinstrument keeps every sample, which is some 200 MB a minute."""

        def __init__(self, absorb: Callable[[list[Any]], None]) -> None:
            super().__init__()
            self._absorb = absorb

        def _sampler_saw_call_stack(self, *args: Any, **kwargs: Any) -> None:
            super()._sampler_saw_call_stack(*args, **kwargs)
            if self._active_session:
                self._absorb(self._active_session.frame_records)

    return Summing


def _frame(identifier: str) -> list[Any]:
    function, file, line, *_ = [*identifier.split("\0"), "", ""]
    return [shorten(function, 500), shorten(file, 500), int(line) if line.isdigit() else 0]


def unpack(packed: bytes) -> list[tuple[list[Frame], float]]:
    data = orjson.loads(zlib.decompress(packed))
    frames = [Frame(*each) for each in data["frames"]]
    return [([frames[place] for place in stack], seconds) for stack, seconds in data["stacks"]]
