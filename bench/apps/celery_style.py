"""One Celery app, for Celery and for Robin."""

from typing import Any

from bench import work


def make(celery: Any, backend: str | None = None) -> tuple[Any, Any, Any]:
    """Given the package's `Celery`. Returns the app and its two tasks."""
    app = celery(broker=work.URL, backend=backend)
    app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True, task_ignore_result=True)
    return app, app.task(work.noop), app.task(work.task)
