import signal

from celery import Celery

from bench import work

_WORKER = "celery -A bench.apps.on_celery worker -l ERROR --without-gossip --without-mingle --without-heartbeat"
ONE = f"{_WORKER} -P solo --prefetch-multiplier 100"  # its thread pool drains more slowly
FOUR = f"{_WORKER} -P prefork -c 4"
RESTART = signal.SIGHUP

app = Celery(broker=work.URL)
app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True, task_ignore_result=True)
noop = app.task(work.noop)
task = app.task(work.task)


def push_noops(count: int) -> None:
    for number in range(count):
        noop.delay(number)


def push_task(label: str, seconds: float) -> None:
    task.delay(label, seconds)


def schedule_task(wait: float, label: str) -> None:
    task.apply_async((label, 0), countdown=wait)
