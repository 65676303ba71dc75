"""The app that `test_upgrade.py` runs on two versions of Robin. It may use only the release's public API.

As a program, it pushes jobs of many kinds until the file `stop-load` exists.
"""

import asyncio
import itertools
import json
import os
import sys
import time
from pathlib import Path

import robin

HOME = Path(os.environ["PROJECT_HOME"])
AN_HOUR = 3600

app = robin.Robin(encryption_keys={1: b"k" * 32}, poll_interval=0.1, heartbeat_interval=0.5, checkpoint_interval=0.1)


def loaded_version():
    """The version of Robin in this process's memory. A mixture of versions gives a name that no test expects."""
    modules = [module for name, module in sys.modules.copy().items() if name.partition(".")[0] == "robin"]
    return " and ".join(sorted({vars(module).get("__installed_version__", "unknown") for module in modules}))


def mark(what, value=None):
    line = json.dumps({"what": what, "value": value, "pid": os.getpid(), "version": loaded_version()})
    with (HOME / "marks").open("a") as file:
        file.write(line + "\n")


app.on("startup")(lambda: mark("startup"))


@app.job(name="plain")
def plain(what, label):
    time.sleep(0.02)
    mark(what, label)
    return label


@app.job(name="coroutine")
async def coroutine(what, label):
    await asyncio.sleep(0.02)
    mark(what, label)


@app.job(name="encrypted", encrypt=True)
def encrypted(what, label):
    mark(what, label)


@app.job(name="callback")
def callback(status, what, label):
    mark(what, label if status.success else f"{label}, though the batch failed")


@app.job(name="fails_once")
def fails_once(what, label, delay):
    if not robin.current_job().retry_count:
        raise ValueError("This is the first attempt.")
    mark(what, label)


fails_once.retry_in(lambda count, error, payload: payload["args"][2])


@app.job(name="limited")
def limited(what, label):
    with app.limiter.concurrent("one-at-a-time", 1, wait_timeout=30).within_limit():
        (HOME / "limited").touch(exist_ok=False)
        time.sleep(0.01)
        (HOME / "limited").unlink()
    mark(what, label)


@app.job(name="tick", cron="@every 1s")
def tick():
    mark("tick", robin.current_job().jid)


# The jobs from here to `finish` are begun by one version, and can be finished only by the other.


@app.job(name="dies", retry=0)
def dies(what, label, fails_on):
    if loaded_version() == fails_on:
        raise ValueError("This version can't run it.")
    mark(what, label)


@app.job(name="debounced", debounce=AN_HOUR, unique_args=["what"])
def debounced(what, label):
    mark(what, label)


@app.job(name="count")
class Count(robin.IterableJob):
    """Counts without end on the version that began it. The other version counts three more, and completes."""

    def __init__(self, step, begun_by):
        self.step, self.begun_by = step, begun_by

    def build_iterator(self, cursor):
        numbers = itertools.count(0 if cursor is None else cursor + 1)
        for number in numbers if loaded_version() == self.begun_by else itertools.islice(numbers, 3):
            yield number, number

    def each_iteration(self, number):
        time.sleep(0.05)
        mark(f"{self.step} item", number)

    def on_complete(self):
        mark(self.step, "iterable")


def take_from_daily_limit(step):
    """Whether one of the day's two runs was left."""
    try:
        return app.limiter.window(step, 2, 24 * AN_HOUR, wait_timeout=0).call(lambda: True)
    except robin.OverLimit:
        return False


@app.job(name="begin", retry=0)
def begin(step):
    """Leave work of every kind unfinished. The test has paused the queue `held`."""
    held = plain.set(queue="held")
    held.perform_async(step, "plain")
    held.set(priority=5).perform_async(step, "priority")
    held.set(unique_for=AN_HOUR).perform_async(step, "unique")
    coroutine.set(queue="held").perform_async(step, "async")
    encrypted.set(queue="held").perform_async(step, "encrypted")
    plain.set(queue="slow").perform_in(AN_HOUR, step, "scheduled")
    debounced.set(queue="slow").perform_async(step, "replaced by a later push")
    fails_once.set(queue="slow").perform_async(step, "retried", AN_HOUR)
    dies.perform_async(step, "dead", loaded_version())
    Count.perform_async(step, loaded_version())
    with app.batch(step) as parent:
        parent.on("success", callback, step, "parent's callback")
        plain.perform_async(f"{step} early", "parent's job")
        with app.batch() as child:
            child.on("complete", callback, step, "child's callback")
            held.perform_async(step, "child's job")
    cancelled = held.set(keep_result=AN_HOUR).perform_async(step, "ran though it was cancelled")
    cancelled.cancel()
    kept = plain.set(keep_result=AN_HOUR).perform_async(f"{step} early", "kept result")
    assert kept.result(30) == "kept result"
    assert take_from_daily_limit(step)
    mark(f"{step} begun", {"kept": kept.jid, "cancelled": cancelled.jid, "batch": parent.bid})


@app.job(name="finish", retry=0)
def finish(step, ids):
    """Read what the other version stored, and let its unfinished work run."""
    found = {
        "kept result": app.handle(ids["kept"]).result(1),
        "duplicate was pushed": plain.set(queue="held", unique_for=AN_HOUR).perform_async(step, "unique").pushed,
        "daily limit": [take_from_daily_limit(step), take_from_daily_limit(step)],
        "batch is complete": app.batches.get(ids["batch"]).status().complete,
        "dead jobs": app.dead.retry_all(),
    }
    debounced.set(queue="slow").perform_async(step, "debounced")
    for entry in [*app.scheduled.filter(queue="slow"), *app.retries.filter(queue="slow")]:
        entry.reschedule(0.1)
    app.queues["held"].resume()
    mark(f"{step} found", found)


def push_load():
    def label(kind):
        mark("pushed", text := f"{kind} {round_number} from {loaded_version()}")
        return text

    round_number = 0
    while not (HOME / "stop-load").exists():
        round_number += 1
        plain.perform_bulk([["load", label(f"plain {number}")] for number in range(5)])
        plain.perform_in(0.2, "load", label("scheduled"))
        for option, value in {"priority": 5, "unique_for": 60, "debounce": 0.2, "keep_result": 60}.items():
            plain.set(**{option: value}).perform_async("load", label(option))
        for job in (coroutine, encrypted, limited):
            job.perform_async("load", label(job.name))
        fails_once.perform_async("load", label("retried"), 0.2)
        with app.batch() as parent:
            parent.on("success", callback, "load", label("callback"))
            with app.batch():
                plain.perform_async("load", label("child's job"))
        time.sleep(0.2)


if __name__ == "__main__":
    push_load()
