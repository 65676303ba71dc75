from bench.apps import celery_style
from robin.integrations.celery import Celery

ONE = "robin -r bench.apps.on_robin_as_celery -c 10"

app, noop, task = celery_style.make(Celery)


def push_noops(count: int, value: object = 0) -> None:
    for start in range(0, count, 1000):
        with app.robin.together():
            for _ in range(min(1000, count - start)):
                noop.delay(value)
