import asyncio
import threading

import pytest

import robin
from tests.support.jobs import fill
from tests.support.waiting import until


def tracked(app, log, name, scope=None):
    @app.resource(scope=scope)
    def resource():
        log.append(f"open {name}")
        thread = threading.get_ident()
        yield object()
        log.append(f"close {name}" if scope != "thread" or thread == threading.get_ident() else "wrong thread")

    return resource


@pytest.mark.parametrize(("scope", "made"), [("process", 1), ("thread", 3)])
def test_a_resource_is_made_on_first_use_and_closed_at_shutdown(app, serve, scope, made):
    log, seen, together = [], [], threading.Barrier(3)
    resource = tracked(app, log, "it", scope)
    job = app.job(name="uses")(lambda _: (together.wait(20), seen.append(resource.get())))
    server = serve(app, concurrency=3)
    assert log == []
    fill(job, "default", 9)
    until(lambda: len(seen) == 9)
    server.stop()
    assert (len(set(seen)), log) == (made, ["open it"] * made + ["close it"] * made)


def test_a_loops_resources_are_shared_by_its_jobs_and_closed_newest_first(app, serve):
    log, seen = [], []
    model = tracked(app, log, "model")

    @app.resource(scope="loop")
    async def pool():
        await asyncio.sleep(0.05)
        log.append("open pool")
        yield object()
        await asyncio.sleep(0)
        log.append("close pool")

    @app.resource
    async def client():
        yield await pool.aget(), await model.aget()
        log.append("close client")

    @app.job
    async def uses(_):
        seen.append(await client.aget())

    fill(uses, "default", 50)
    server = serve(app)
    until(lambda: len(seen) == 50)
    server.stop()
    assert (len(set(seen)), log) == (1, ["open pool", "open model", "close client", "close pool", "close model"])


def test_outside_a_server_a_loops_resource_closes_with_the_loop(app):
    log = []
    resource = tracked(app, log, "it", "loop")
    assert asyncio.run(resource.aget()) is not asyncio.run(resource.aget())
    assert log == ["open it", "close it"] * 2


@pytest.mark.parametrize("scope", ["process", "loop"])
def test_a_failure_to_make_one_fails_the_job_and_a_failure_to_close_is_reported(app, db, serve, scope):
    tries, errors = [], []
    app.on_error(lambda error, context: errors.append((context["source"], str(error))))

    @app.resource(scope=scope)
    def flaky():
        tries.append(1)
        if len(tries) == 1:
            raise OSError("making")
        yield
        raise OSError("closing")

    @app.job(backoff=robin.backoff.constant(0))
    async def uses():
        await flaky.aget()

    uses.perform_async()
    server = serve(app)
    until(lambda: db.total("processed") == 2)
    server.stop()
    assert errors == [("job", "making"), ("resource", "closing")]


def test_each_child_makes_its_own_and_leaves_the_masters_open(project):
    project.write("""
        @app.resource
        def connection():
            mark("open")
            try:
                yield
            finally:
                mark("close")

        connection.get()
        app.on("startup")(connection.get)
    """)
    swarm = project.swarm(2)
    swarm.stop()
    opened, closed = ([mark.pid for mark in project.marks(what)] for what in ("open", "close"))
    assert (len(set(opened)), sorted(closed), closed[-1]) == (3, sorted(opened), swarm.pid)


async def of_a_loop():
    yield


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda app: app.resource(lambda: 1), "must be a generator"),
        (lambda app: app.resource(of_a_loop, scope="process"), 'Use scope="loop"'),
        (lambda app: app.resource(of_a_loop, scope="job"), 'scope must be "process" or'),
        (lambda app: app.resource(of_a_loop).get(), r"await of_a_loop\.aget"),
    ],
)
def test_a_wrong_use_is_refused_with_the_remedy(wrong, message):
    with pytest.raises(robin.RobinError, match=message):
        wrong(robin.Robin())
