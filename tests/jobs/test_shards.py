import asyncio
import json

import pytest

import robin
from tests.support.jobs import recording
from tests.support.waiting import until


@pytest.fixture
def other(own_redis):
    return own_redis()


def values_in(client):
    return [job["args"][0] for job in client.queued()]


def test_pushes_go_to_the_shard_that_is_named_nearest(app, db, other):
    job, _ = recording(app)
    shard, home = app.shard(other.url, name="eu"), app.shard(app.config.url)
    job.set(shard=shard).perform_async(1)
    app.push("record", [2], shard="eu")
    job.set(shard=other.url).perform_bulk([[3]])
    with app.together():
        with app.via(shard):
            asyncio.run(job.aio.perform_async(4))
            job.set(shard=home).perform_async("a")
        job.perform_async("b")
        assert len(other.client.queued()) == 3
    assert (values_in(other.client), values_in(db)) == ([1, 2, 3, 4], ["a", "b"])


def test_what_comes_from_a_shard_stays_with_it(app, db, other):
    job, _ = recording(app, keep_result=60)
    with app.via(app.shard(other.url)):
        handle, queue, batch = job.perform_async(1), app.queues["default"], app.batch()
        again, limiter = app.handle(handle.jid), app.limiter.window("api", 5, 60)
        limiter.call(str)
    with batch:
        job.perform_async(2)
    assert (handle.status(), again.status(), app.handle(handle.jid).status()) == ("queued", "queued", "unknown")
    assert (queue.size, app.stats().enqueued, batch.status().total) == (2, 0, 1)
    assert next(iter(queue)).delete()
    assert handle.status() == "discarded"
    assert (len(db.keys("robin:limiter:*")), other.client.keys("robin:limiter*")) == (1, [])


def test_a_batch_keeps_to_one_shard(app, other):
    job, _ = recording(app)
    shard = app.shard(other.url)
    with app.batch() as batch:
        for stray in (
            lambda: job.set(shard=shard).perform_async(1),
            lambda: job.set(shard=shard).perform_bulk([[1]]),
            lambda: batch.on("success", job.set(shard=shard)),
        ):
            with pytest.raises(robin.BatchError, match="on one shard"):
                stray()
        with app.via(shard), pytest.raises(robin.BatchError, match="standalone=True"), app.batch():
            pass
    assert (batch.status().success, other.client.keys()) == (True, [])


@pytest.mark.parametrize("how", ["code", "url", "file"])
def test_the_flag_points_a_swarm_and_a_command_at_a_shard(project, db, other, how):
    project.write(
        f"""
        {f"app.shard({other.url!r}, name='eu')" if how == "code" else ""}
        app.job(name="relay")(lambda: note.perform_async("relayed"))
        app.cron.register("* * * * * *", note, args=["home"], shard=app.config.url)
        """
    )
    if how == "file":
        project.file("config/robin.yml", f"shards:\n  eu: {other.url}\n")
    flag = ["--shard", other.url if how == "url" else "eu"]
    project.push("note", "home")
    project.push("relay", shard=other.url)
    project.swarm(1, *flag)
    until(lambda: other.client.total("processed") == 2)
    assert (project.values("note"), values_in(db), other.client.exists("robin:cron")) == (["relayed"], ["home"], 0)
    assert json.loads(project.call("stats", *flag, *(["-r", "jobs"] if how == "code" else [])).output)["processed"] == 2


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda app: app.via("ue"), 'Unknown shard "ue"'),
        (lambda app: app.via("hunter2@host"), "A shard is a Redis URL, or a name"),
        (lambda app: app.via(3), "must come from app.shard"),
        (lambda app: app.shard("redis://b", name="eu"), "Two shards with different settings"),
        (lambda app: app.shard("redis://:hunter2@b/x"), "database as a number"),
        (lambda app: app.job(shard="eu"), "describes one push"),
    ],
)
def test_a_wrong_shard_is_refused(use, message):
    app = robin.Robin()
    app.shard("redis://a", name="eu")
    with pytest.raises(robin.ConfigError, match=message) as refused:
        use(app)
    assert "hunter2" not in str(refused.value)
