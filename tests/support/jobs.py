"""Jobs that many tests define."""

import threading


def recording(app, **options):
    """A job, and the list of the values that it has been run with."""
    ran = []
    return app.job(name="record", logging=False, **options)(lambda value: ran.append(value)), ran


def fill(job, queue, count, **options):
    """Push jobs whose value is their queue's name."""
    job.set(queue=queue, **options).perform_bulk([[queue]] * count)


def gated(app, **options):
    """A job that waits for the gate, the values of those that have started, and the gate."""
    started, gate = [], threading.Event()

    @app.job(name="gated", logging=False, **options)
    def job(value=None):
        started.append(value)
        gate.wait(60)
        return value

    return job, started, gate
