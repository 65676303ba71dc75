import asyncio
import atexit
import functools
from datetime import timedelta

from docket import Docket, Worker

from bench import work

ONE = "python -m bench.apps.on_docket"
FORTY = f"python -m bench.several 4 {ONE}"

_runner = functools.cache(asyncio.Runner)


async def noop(value: object) -> None:
    work.noop(value)


async def task(label: str, seconds: float) -> None:
    await work.async_task(label, seconds)


def _new_docket() -> Docket:
    docket = Docket(url=work.URL, execution_ttl=timedelta(0))  # keeps no record of a job that has ended
    docket.register(noop)
    docket.register(task)
    return docket


@functools.cache
def _producer() -> Docket:
    docket = _runner().run(_new_docket().__aenter__())
    atexit.register(_runner().close)  # cancels its tasks, which would otherwise print errors at exit
    return docket


def push_noops(count: int, value: object = 0) -> None:
    async def push(docket: Docket) -> None:
        for _ in range(count):
            await docket.add(noop)(value)

    _runner().run(push(_producer()))


def push_task(label: str, seconds: float) -> None:
    _runner().run(_producer().add(task)(label, seconds))


async def _serve() -> None:
    async with _new_docket() as docket, Worker(docket, concurrency=10) as worker:
        await worker.run_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
