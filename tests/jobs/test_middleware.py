import asyncio
import contextvars

import pytest

import robin
from tests.support.jobs import recording
from tests.support.waiting import until

EITHER = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


def job_of(app, function, is_async, **options):
    async def of_async(*args):
        await asyncio.sleep(0)
        return function(*args)

    return app.job(of_async if is_async else function, name="job", keep_result=60, **options)


def tracing(log, name):
    def layer(subject):
        log.append(f"{name} in")
        try:
            result = yield
        except Exception as error:
            log.append(f"{name} saw {error!r}")
            raise
        log.append(f"{name} out {result}")

    return layer


@EITHER
def test_a_tenant_travels_from_the_push_to_the_job(app, serve, is_async):
    tenant = contextvars.ContextVar("tenant", default=None)

    @app.client_middleware(applies=lambda payload: tenant.get())
    def stamp(payload):
        payload["tenant"] = tenant.get()
        yield

    @app.server_middleware(applies=lambda job: "tenant" in job.payload)
    def restore(job):
        token = tenant.set(job.payload["tenant"])
        yield
        tenant.reset(token)

    job = job_of(app, lambda: tenant.get(), is_async)
    serve(app, concurrency=1)

    async def push():
        tenant.set("acme")
        return await job.aio.perform_async()

    assert [asyncio.run(push()).result(20), job.perform_async().result(20)] == ["acme", None]


@EITHER
def test_layers_nest_in_their_order_and_can_be_moved_and_removed(app, serve, is_async):
    log, chain = [], app.server_middleware
    a, b, c, gone = (tracing(log, name) for name in ("a", "b", "c", "gone"))
    chain(c)
    chain(gone)
    chain(before=c)(a)
    chain(b)
    chain(b, after=a)
    chain.remove(gone)
    assert list(chain) == [a, b, c]
    serve(app)
    job_of(app, lambda: 7, is_async).perform_async().result(20)
    assert log == ["a in", "b in", "c in", "c out 7", "b out 7", "a out 7"]


@EITHER
def test_an_error_reaches_each_yield_and_is_then_the_jobs_failure(app, serve, is_async):
    log = []
    for name in "ab":
        app.server_middleware(tracing(log, name))
    job_of(app, lambda: {}["key"], is_async).perform_async()
    serve(app)
    assert until(lambda: list(app.retries))[0].error_class == "KeyError"
    assert log[2:] == ["b saw KeyError('key')", "a saw KeyError('key')"]


def skips(job):
    return
    yield


def swallows(job):
    try:
        yield
    except KeyError:
        return


def replaces(job):
    try:
        yield
    except KeyError:
        raise robin.Kill from None


def twice(job):
    try:
        yield
    except KeyError:
        yield


@EITHER
@pytest.mark.parametrize(
    ("layer", "status", "error"),
    [
        (skips, "discarded", None),
        (swallows, "discarded", None),
        (replaces, "dead", "robin.Kill"),
        (twice, "dead", "robin.DefinitionError"),
    ],
)
def test_a_middleware_can_skip_a_job_and_swallow_or_replace_its_error(app, serve, is_async, layer, status, error):
    app.server_middleware(layer)
    handle = job_of(app, lambda: {}["key"], is_async, retry=0).perform_async()
    serve(app)
    with pytest.raises(robin.JobFailed) as caught:
        handle.result(20)
    assert (handle.status(), caught.value.error_class) == (status, error)


@EITHER
def test_an_async_middleware_is_for_async_jobs_only_and_may_change_the_arguments(app, serve, is_async):
    @app.server_middleware
    async def doubles(job):
        await asyncio.sleep(0)
        job.payload["args"] = [2 * job.payload["args"][0]]
        yield

    job = job_of(app, lambda number: number, is_async)
    serve(app)
    assert job.perform_async(1).result(20) == job.perform_inline(1) == 1 + is_async


def test_a_client_middleware_can_stop_or_redirect_each_kind_of_push(app, db):
    @app.client_middleware
    def route(payload):
        if payload["args"] != ["stop"]:
            payload["tags"].append("routed")
            payload.update(queue="routed", priority=3)
            yield

    record, ran = recording(app, tags=["own"])
    assert [record.perform_async(value).pushed for value in ("stop", "go")] == [False, True]
    with app.together():
        handles = [app.push("record", [value]) for value in ("stop", "go")]
    assert [handle.pushed for handle in handles] == [False, True]
    bulk = record.perform_bulk([["go"], ["stop"]] * 1200, keep_jids=True)
    assert (bulk.pushed, bulk.skipped, len(set(bulk.jids))) == (1200, 1200, 1200)
    assert (record.perform_inline("stop"), ran) == (None, [])
    assert db.llen("robin:lane:3:routed") == app.stats().enqueued == 1202
    assert {tuple(entry.payload["tags"]) for entry in app.queues["routed"]} == {("own", "routed")}


def test_a_failed_push_reaches_the_client_middlewares_yield():
    app, log = robin.Robin(), []
    app.client_middleware(tracing(log, "a"))
    with pytest.raises(robin.RedisUnavailable):
        app.push("job")
    assert log[1].startswith("a saw RedisUnavailable")


async def not_for_pushes(payload):
    yield


def bad_queue(payload):
    payload["queue"] = "two words"
    yield


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda app: app.server_middleware(lambda job: None), "must be a generator that takes"),
        (lambda app: app.client_middleware(not_for_pushes), "not async"),
        (lambda app: app.server_middleware(skips, before=twice), "twice is not one of this app's server middleware"),
        (lambda app: app.client_middleware.remove(skips), "skips is not one of"),
        (lambda app: app.client_middleware(bad_queue) and app.push("job"), "The queue that a middleware sets"),
    ],
)
def test_a_wrong_use_is_refused(wrong, message):
    with pytest.raises(robin.RobinError, match=message):
        wrong(robin.Robin())
