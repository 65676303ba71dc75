"""A Redis that has reached `maxmemory`, with jobs that push."""

import orjson
import pytest

import robin
from tests.support.jobs import recording
from tests.support.waiting import until


@pytest.fixture
def full(own_redis):
    return own_redis()


def used_memory(db):
    return db.info("memory")["used_memory"]


def memory_apart_from_lua(db):
    """Since 7.4, Redis counts Lua's heap, whose garbage comes and goes by some megabytes."""
    info = db.info()
    counts_lua = [*map(int, info["redis_version"].split("."))] >= [7, 4]
    return info["used_memory"] - (info["used_memory_vm_total"] if counts_lua else 0)


@pytest.mark.parametrize("options", [{}, {"expires_in": 600}], ids=["plain", "with features"])
def test_jobs_that_each_push_a_smaller_job_drain_it_with_no_retry(full, serve, options):
    app, db, seen = robin.Robin(full.url), full.client, []
    child, ran = recording(app, **options)

    @app.job(logging=False)
    def parent(number, padding):
        child.perform_async(number)
        if number % 50 == 0:
            seen.append(memory_apart_from_lua(db))

    serve(app, concurrency=2)
    parent.perform_async(-1, "")  # the server's connections and scripts take memory too
    until(lambda: db.total("processed") == 2)
    app.queues["default"].pause()
    parent.perform_bulk([number, "x" * 20_000] for number in range(500))
    db.config_set("maxmemory", limit := int(memory_apart_from_lua(db) * 0.97))
    with pytest.raises(robin.RedisFull):
        child.perform_async(0)
    app.queues["default"].resume()
    until(lambda: db.total("processed") == 1002)
    assert (sorted(ran), db.total("failed")) == (list(range(-1, 500)), 0)
    assert max(seen) < 1.1 * limit


def test_far_over_the_limit_a_job_may_push_only_as_much_as_it_frees(full, serve):
    app, db, pushed = robin.Robin(full.url), full.client, []

    @app.job(retry=0)
    def parent(padding):
        while not pushed or robin.current_job().payload.get("full_count") is None:
            pushed.append(app.push("child", ["x" * 3000], queue="other"))

    parent.perform_async("x" * 10_000)
    db.config_set("maxmemory", 1)
    serve(app, queues=["default"])
    until(lambda: db.total("processed"))
    assert (db.llen("robin:queue:other"), db.total("failed")) == (3, 0)


def test_a_job_that_pushes_more_than_it_frees_has_a_small_reserve(full, serve):
    app, db, refused_at = robin.Robin(full.url), full.client, []

    @app.job
    def parent():
        db.config_set("maxmemory", limit := used_memory(db) - 100_000)
        with pytest.raises(robin.RedisFull):  # noqa: PT012
            for _ in range(1000):
                app.push("child", ["x" * 50_000], queue="other")
        refused_at.append(used_memory(db) / limit)

    db.set("ballast", "x" * 100_000_000)  # so that Lua's garbage is a small part of the reserve
    parent.perform_async()
    serve(app, queues=["default"])
    assert 1.03 < until(lambda: refused_at)[0] < 1.1


def test_a_refused_job_keeps_its_retries_and_runs_once_there_is_room(full, serve):
    app, db, waits = robin.Robin(full.url), full.client, []
    child, ran = recording(app)

    @app.job(retry=0)
    def parent():
        waits.append(robin.current_job().payload.get("full_count"))
        child.perform_async("x" * 1000)

    parent.perform_async()
    db.config_set("maxmemory", 1)
    serve(app)
    until(lambda: len(waits) >= 3)
    db.config_set("maxmemory", 0)
    until(lambda: ran)
    assert (waits[:3], db.total("failed")) == ([None, 1, 2], 0)


def test_a_job_that_has_waited_for_a_day_fails(full, serve):
    app, db = robin.Robin(full.url), full.client
    app.job(name="parent", retry=0)(lambda: app.push("child", ["x" * 1000]))
    db.lpush("robin:queue:default", orjson.dumps({"class": "parent", "args": [], "jid": "j", "full_count": 320}))
    db.sadd("robin:queues", "default")
    db.config_set("maxmemory", 1)
    serve(app)
    assert until(lambda: db.members("dead"))[0]["error_class"] == "robin.RedisFull"
