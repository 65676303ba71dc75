"""No job system, but the least that keeping each job until it is done can cost: one thread, and a trip for each 500.

With `BENCH_BARE_LOOP` set to "logs" or "results", it also does the least that those can cost.
"""

import itertools
import os
import secrets
import sys
import time

import hiredis
import orjson
from redis import Redis

from bench import work

ONE = "python -m bench.apps.on_bare_loop"

_AT_ONCE = 500
_redis = Redis.from_url(work.URL)
_swap = _redis.register_script("""
local batch = redis.call('RPOP', 'waiting', ARGV[1])
redis.call('DEL', 'held')
if batch then redis.call('RPUSH', 'held', unpack(batch)) end
return batch
""")
_KEEP_RESULTS = "for at = 1, #ARGV, 2 do redis.call('SET', 'result:' .. ARGV[at], ARGV[at + 1], 'PX', '3600000') end"


def push_noops(count: int, value: object = 0) -> None:
    now = int(time.time() * 1000)
    job = {"class": "noop", "args": [value], "queue": "default", "retry": True, "created_at": now, "enqueued_at": now}
    jobs = (orjson.dumps({**job, "jid": secrets.token_hex(12)}) for _ in range(count))
    while batch := list(itertools.islice(jobs, _AT_ONCE)):
        _redis.lpush("waiting", *batch)


def _run(batch: list[bytes]) -> None:
    for job in map(orjson.loads, batch):
        getattr(work, job["class"])(*job["args"])


def _run_and_log(batch: list[bytes]) -> None:
    head, lines = f"{time.strftime('%Y-%m-%dT%H:%M:%S.000Z')} INFO pid={os.getpid()} bare.job:", []
    for job in map(orjson.loads, batch):
        subject = f"job={job['class']} jid={job['jid']} queue={job['queue']}"
        lines.append(f"{head} start {subject}\n")
        started_at = time.monotonic()
        getattr(work, job["class"])(*job["args"])
        lines.append(f"{head} done {subject} elapsed={time.monotonic() - started_at:.4f}\n")
    sys.stdout.write("".join(lines))


def _run_and_keep_results(batch: list[bytes]) -> None:
    args = []
    for job in map(orjson.loads, batch):
        result = getattr(work, job["class"])(*job["args"])
        args += job["jid"], orjson.dumps({"class": job["class"], "status": "done", "result": result})
    connection = _redis.connection_pool.get_connection()
    connection.send_packed_command([hiredis.pack_command(("EVAL", _KEEP_RESULTS, 0, *args))])
    connection.read_response()
    _redis.connection_pool.release(connection)


if __name__ == "__main__":
    run = {"logs": _run_and_log, "results": _run_and_keep_results}.get(os.environ.get("BENCH_BARE_LOOP", ""), _run)
    while fetched := _swap(args=[_AT_ONCE]):
        run(fetched)
