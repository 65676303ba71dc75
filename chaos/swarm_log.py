"""Where a swarm's output goes: straight to a file, or through a pipe whose reader has stalled."""

import os
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chaos.nodes import wait_for


class SwarmLog:
    def __init__(self, stack: ExitStack, path: Path) -> None:
        self._path = path
        self._file = stack.enter_context(path.open("ab", buffering=0))
        self.descriptor = self._file.fileno()

    @contextmanager
    def expecting(self, text: str, has_exited: Callable[[], bool]) -> Iterator[None]:
        """After the block, wait until the swarm has logged `text` again, or until it is clear that it never will."""
        with self._path.open("rb") as file:
            file.seek(0, os.SEEK_END)
            yield
            logged = bytearray()

            def has_appeared() -> bool:
                if has_exited():
                    raise TimeoutError(f'The swarm exited before it logged "{text}" in {self._path}.')
                logged.extend(file.read())
                return text.encode() in logged

            wait_for(has_appeared, f'"{text}" in {self._path}')


class StalledLog(SwarmLog):
    """The pipe is read only while the suite expects a line from it, and once more at the end."""

    def __init__(self, stack: ExitStack, path: Path) -> None:
        super().__init__(stack, path)
        self._pipe, self.descriptor = os.pipe()
        stack.callback(os.close, self._pipe)
        stack.callback(os.close, self.descriptor)
        stack.callback(self._copy, wait=0)

    @contextmanager
    def expecting(self, text: str, has_exited: Callable[[], bool]) -> Iterator[None]:
        done = threading.Event()

        def read() -> None:
            while not done.is_set():
                self._copy(wait=0.05)

        (reader := threading.Thread(target=read, daemon=True)).start()
        try:
            time.sleep(0.2)  # for the swarm to empty its buffers, as it would drop the line if they were full
            with super().expecting(text, has_exited):
                yield
        finally:
            done.set()
            reader.join()

    def _copy(self, wait: float) -> None:
        if select.select([self._pipe], [], [], wait)[0]:
            self._file.write(os.read(self._pipe, 2**20))
