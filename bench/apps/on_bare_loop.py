"""No job system, but the least that keeping each job until it is done can cost: one thread, and a trip for each 500."""

import itertools
import secrets
import time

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


def push_noops(count: int, value: object = 0) -> None:
    now = int(time.time() * 1000)
    job = {"class": "noop", "args": [value], "queue": "default", "retry": True, "created_at": now, "enqueued_at": now}
    jobs = (orjson.dumps({**job, "jid": secrets.token_hex(12)}) for _ in range(count))
    while batch := list(itertools.islice(jobs, _AT_ONCE)):
        _redis.lpush("waiting", *batch)


if __name__ == "__main__":
    while batch := _swap(args=[_AT_ONCE]):
        for job in map(orjson.loads, batch):
            getattr(work, job["class"])(*job["args"])
