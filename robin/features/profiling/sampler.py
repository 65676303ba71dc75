"""Profiles one run of a job with pyinstrument, and adds up the time spent in each call stack."""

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
from robin.system import interrupts

_MAX_STACKS = 20_000
_MAX_DEPTH = 200
_ROBIN_FOLDER = os.path.dirname(errors.__file__) + os.sep
_profiling_lock = threading.Lock()


class Frame(NamedTuple):
    """One function in a call stack. `line` is 0 if it is not known."""

    function: str
    file: str
    line: int


class Sampler:
    """Collects the profile of one run. A process profiles only one run at a time.

    Attributes:
        seconds: How long the run took. It stays `None` if this run was not profiled because another one was.
    """

    def __init__(self) -> None:
        self.seconds: float | None = None
        self._stacks: dict[tuple[str, ...], float] = {}

    def around(self, function: Callable[..., Any], *, is_async: bool) -> Callable[..., Any]:
        """Wrap a function so that it is profiled when it is called."""

        def profiled(*args: Any, **kwargs: Any) -> Any:
            with self._sampling():
                return function(*args, **kwargs)

        async def profiled_async(*args: Any, **kwargs: Any) -> Any:
            with self._sampling():
                return await function(*args, **kwargs)

        return profiled_async if is_async else profiled

    def packed(self) -> bytes:
        """Return the profile as compressed JSON, which `unpack` reads. Each distinct frame is stored once."""
        frames: dict[str, int] = {}
        stacks = [
            [[frames.setdefault(frame, len(frames)) for frame in stack], seconds]
            for stack, seconds in self._stacks.items()
        ]
        return zlib.compress(orjson.dumps({"frames": [_parse_frame(frame) for frame in frames], "stacks": stacks}))

    @contextmanager
    @interrupts.protected
    def _sampling(self) -> Iterator[None]:
        if not _profiling_lock.acquire(blocking=False):
            yield
            return
        try:
            started_at, profiler = time.monotonic(), _profiler_class()(self._add_samples)
            profiler.start()
            try:
                yield
            finally:
                self._add_samples(profiler.stop().frame_records)
                self.seconds = time.monotonic() - started_at
        finally:
            _profiling_lock.release()

    def _add_samples(self, samples: list[tuple[list[str], float]]) -> None:
        """Add the samples' times to the total of each stack, and empty the list."""
        for frames, seconds in samples:
            # pyinstrument puts a frame's attributes after "\1". Robin's frames above the job's own are left out.
            names = [frame.partition("\1")[0] for frame in frames]
            wrapper_index = next(
                (index for index, name in enumerate(names) if name.startswith("profiled") and __file__ in name), None
            )
            job_frames = names[wrapper_index + 1 :] if wrapper_index is not None else []
            while job_frames and _ROBIN_FOLDER in job_frames[0]:
                del job_frames[0]
            if stack := tuple(job_frames[:_MAX_DEPTH]):
                stack = stack if stack in self._stacks or len(self._stacks) < _MAX_STACKS else (stack[0], "[more]")
                self._stacks[stack] = self._stacks.get(stack, 0) + seconds
        samples.clear()


@functools.cache
def _profiler_class() -> Any:
    """Define the profiler class on first use, because pyinstrument is an optional dependency."""
    from pyinstrument import Profiler

    class SummingProfiler(Profiler):
        """Hands over each sample as it is taken. pyinstrument would keep them all, at about 200 MB a minute."""

        def __init__(self, add_samples: Callable[[list[Any]], None]) -> None:
            super().__init__()
            self._add_samples = add_samples

        def _sampler_saw_call_stack(self, *args: Any, **kwargs: Any) -> None:
            super()._sampler_saw_call_stack(*args, **kwargs)
            if self._active_session:
                self._add_samples(self._active_session.frame_records)

    return SummingProfiler


def _parse_frame(identifier: str) -> list[Any]:
    """Split pyinstrument's identifier of a frame into its function, file and line."""
    function, file, line, *_ = [*identifier.split("\0"), "", ""]
    return [shorten(function, 500), shorten(file, 500), int(line) if line.isdigit() else 0]


def unpack(packed: bytes) -> list[tuple[list[Frame], float]]:
    """Read the output of `Sampler.packed`: each call stack, outermost frame first, with its seconds."""
    data = orjson.loads(zlib.decompress(packed))
    frames = [Frame(*values) for values in data["frames"]]
    return [([frames[index] for index in stack], seconds) for stack, seconds in data["stacks"]]
