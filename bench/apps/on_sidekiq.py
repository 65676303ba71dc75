"""Its jobs are in `on_sidekiq.rb`. They are pushed from here, in its format, so its pushes are not measured."""

import json
import secrets
import time

from redis import Redis

from bench import work

ONE = "sidekiq -r ./bench/apps/on_sidekiq.rb -c 10"
FOUR = f"python -m bench.several 4 {ONE}"
# A server's poller calls the same, but only after a wait of 10 s or more.
SCHEDULER = "ruby -r ./bench/apps/on_sidekiq.rb -r sidekiq/scheduled -e Sidekiq::Scheduled::Enq.new.enqueue_jobs"

_redis = Redis.from_url(work.URL)


def push(name: str, args: list[object], count: int = 1) -> None:
    job = {"class": name, "args": args, "queue": "default", "retry": True, "created_at": time.time()}
    for start in range(0, count, 100):
        jids = [secrets.token_hex(12) for _ in range(min(100, count - start))]
        _redis.lpush("queue:default", *(json.dumps({**job, "jid": jid, "enqueued_at": time.time()}) for jid in jids))


def push_noops(count: int, value: object = 0) -> None:
    push("Noop", [value], count)


def push_failing(count: int) -> None:
    push("Failing", [0], count)


def push_task(label: str, seconds: float) -> None:
    push("Task", [label, seconds])
