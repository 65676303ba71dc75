"""A batch does not wait for a cancelled job that is due later."""

import pytest

from robin.features.batches import storage
from tests.support.jobs import recording
from tests.support.waiting import until

WEEK = 7 * 86_400


@pytest.mark.parametrize("where", ["schedule", "retry"])
@pytest.mark.parametrize("cancelled", ["job", "batch"])
def test_it_counts_as_skipped_at_once(app, db, where, cancelled):
    job, _ = recording(app)
    with app.batch() as batch:
        batch.on("complete", app.job(name="told")(lambda status: None))
        handle = job.perform_in(WEEK, 1)
    db.rename("robin:schedule", f"robin:{where}")
    with app.batch():
        other = job.perform_in(WEEK, 2)
    (handle if cancelled == "job" else batch).cancel()
    status = batch.status()
    assert (status.skipped, status.pending, status.complete) == (1, 0, True)
    assert [each["jid"] for each in db.members("schedule") + db.members("retry")] == [other.jid]
    assert [each["class"] for each in db.queued()] == ["told"]


def test_a_long_schedule_is_searched_in_slices_while_its_front_is_promoted(app, db):
    job, _ = recording(app)
    job.set(wait=60).perform_bulk([n] for n in range(700))
    with app.batch() as batch:
        jids = job.set(at=db.now() + WEEK).perform_bulk(([n] for n in range(1500)), keep_jids=True).jids
    app.cancel(*jids[::2])
    assert batch.status().skipped == 0
    db.zremrangebyrank("robin:schedule", 0, 699)
    skipped = []
    for _ in range(3):
        storage.skip_cancelled(app._store())
        skipped.append(batch.status().skipped)
    assert (skipped[0] < skipped[1] < skipped[2], skipped[2], db.zcard("robin:schedule")) == (True, 750, 750)


def test_the_leader_skips_a_job_that_joins_after_the_cancellation(app, db, serve):
    job, ran = recording(app)
    with app.batch() as batch:
        batch.cancel()
        job.perform_in(WEEK, 1)
    serve(app, heartbeat_interval=0.1)
    until(lambda: batch.status().complete)
    assert (batch.status().skipped, db.members("schedule"), ran) == (1, [], [])


def test_a_childs_scheduled_callback_outlives_the_parents_cancellation(app, db):
    told = app.job(name="told")(lambda status: None)
    with app.batch() as parent, app.batch() as child:
        child.on("complete", told.set(wait=WEEK))
    parent.cancel()
    assert [(each["class"], each["bid"]) for each in db.members("schedule")] == [("told", parent.bid)]
