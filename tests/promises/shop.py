"""The app whose store is kept in each `format-<n>.json`."""

import os
import time

import robin
from robin.integrations.celery import Celery

SETTINGS = {"encryption_keys": {1: b"k" * 32}, "jid_index": True, "checkpoint_interval": 0.01}
celery = Celery("shop", broker=os.environ["STORE"], backend="redis://", robin=SETTINGS)
app = celery.robin
broken = "BROKEN" in os.environ
ran = []


@app.job(name="work", keep_result=86_400, backtrace=1)
def work(label, *values, fails=False, **named):
    if fails and broken:
        raise ValueError("It is broken.")
    ran.append(label)
    return [list(values), named]


@app.job(name="hang")
def hang(label):
    time.sleep(600 * broken)
    ran.append(label)


@app.job(name="hold")
def hold(label):
    with app.limiter.concurrent("one", 1, wait_timeout=600, lock_timeout=600).within_limit():
        hang(label)


@app.job(name="told")
def told(status, label):
    ran.append(f"{label} of {status.total}")


@app.job(name="count")
class Count(robin.IterableJob):
    def build_iterator(self, cursor):
        return robin.iterate.sequence(range(5), cursor=cursor)

    def each_iteration(self, number):
        time.sleep(0.05 * broken)
        (hang if number == 3 else work)(f"item {number}")


@celery.task(name="add", bind=True)
def add(self, x, y):
    self.update_state(state="ADDING")
    return x + y


total = celery.task(name="total")(lambda numbers: sum(numbers))
noop = app.job(name="noop", logging=False)(lambda: None)
app.cron.register("@every 2s", noop, name="often")
app.cron.register("@yearly", work, args=["cron"], name="yearly")
app.cron.register("@daily", work, args=["never"], name="paused")
