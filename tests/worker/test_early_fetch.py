"""With short jobs and a backlog, the next fetch is sent before the prefetched jobs run."""

import json
import threading
import time

import pytest

import robin
from robin.features.results.storage import record_key
from robin.store.transitions import Transition
from robin.system.job_marks import MarkFile
from robin.worker import startup_checks
from robin.worker.fetch import fetcher
from robin.worker.fetch.early_fetch import EarlyFetch
from robin.worker.server import Server
from tests.support.jobs import fill, recording
from tests.support.waiting import until

BATCH, JOBS, SLOW = 100, 3000, 1000


@pytest.fixture(autouse=True)
def full_fetches(monkeypatch):
    """These timers cut a fetch to what the machine runs in a few milliseconds."""
    monkeypatch.setattr(fetcher, "PREFETCH_SECONDS", 600)
    monkeypatch.setattr(fetcher, "PREFETCH_TTL", 600)


class Backlog:
    """Numbered jobs, of which one waits for the gate."""

    def __init__(self, app):
        self.ran, self.gate = [], threading.Event()
        self.job = app.job(name="work", logging=False)(lambda number: self._run(number))
        self.job.perform_bulk([number] for number in range(JOBS))

    def _run(self, number):
        self.ran.append(number)
        if number == SLOW:
            self.gate.wait(60)


@pytest.fixture
def held_up(app, db, serve):
    """A backlog and its server, whose one worker is in the slow job, with two fetches' jobs in flight."""
    backlog = Backlog(app)
    server = serve(app, concurrency=1, fetch_batch=BATCH, queues=["high", "default"])
    until(lambda: SLOW in backlog.ran and len(db.in_flight()) > BATCH)
    yield backlog, server
    backlog.gate.set()


def queued_numbers(db):
    return [job["args"][0] for job in db.queued()]


def test_the_next_fetch_is_made_while_a_job_runs_and_the_order_is_kept(db, held_up):
    backlog, _ = held_up
    assert len(db.in_flight()) <= 2 * BATCH
    backlog.gate.set()
    until(lambda: db.total("processed") == JOBS)
    assert (backlog.ran, db.in_flight()) == (list(range(JOBS)), [])


def test_a_quiet_server_puts_both_fetches_back_in_order(db, held_up):
    _, server = held_up
    server.quiet()
    until(lambda: len(db.in_flight()) == 1)
    assert queued_numbers(db) == list(range(SLOW + 1, JOBS))


def test_jobs_behind_a_slow_one_go_back_in_order_when_they_expire(app, db, serve, monkeypatch):
    monkeypatch.setattr(fetcher, "PREFETCH_TTL", 0.3)
    backlog = Backlog(app)
    serve(app, concurrency=1, fetch_batch=BATCH)
    until(lambda: SLOW in backlog.ran and len(db.in_flight()) == 1)
    assert queued_numbers(db) == list(range(SLOW + 1, JOBS))
    backlog.gate.set()
    until(lambda: db.total("processed") == JOBS)
    assert backlog.ran == list(range(JOBS))


def test_an_urgent_job_waits_only_for_those_in_flight(db, held_up):
    backlog, _ = held_up
    backlog.job.set(queue="high").perform_async(-1)
    backlog.gate.set()
    until(lambda: -1 in backlog.ran)
    assert backlog.ran.index(-1) <= SLOW + 3 * BATCH  # the notification may miss one fetch


def test_a_stop_in_the_middle_of_a_backlog_loses_and_repeats_nothing(app, db, serve):
    record, ran = recording(app)
    record.perform_bulk([number] for number in range(20_000))
    server = serve(app, fetch_batch=BATCH, shutdown_timeout=30)
    until(lambda: len(ran) > SLOW)
    assert server.stop()
    assert sorted(ran + queued_numbers(db)) == list(range(20_000))
    assert not any("recovered_at" in job for job in db.queued())


def test_a_lost_reply_to_an_early_fetch_neither_loses_nor_repeats_a_job(app, db, relay, serve):
    recording(app)[0].perform_bulk([number] for number in range(JOBS))
    worker = robin.Robin(relay.url)
    _, ran = recording(worker)
    relay.lose_reply_to = lambda request: b"\r\n0:default\r\n" in request and len(ran) > SLOW
    serve(worker, concurrency=1, fetch_batch=BATCH)
    until(lambda: db.total("processed") == JOBS)
    assert (relay.lose_reply_to, sorted(ran)) == (None, list(range(JOBS)))
    assert len(worker.history) == JOBS


def test_scripts_that_redis_has_forgotten_are_sent_again(db, held_up):
    backlog, _ = held_up
    db.script_flush()
    backlog.gate.set()
    until(lambda: db.total("processed") == JOBS)
    assert backlog.ran == list(range(JOBS))


def test_a_child_takes_exactly_its_max_jobs(app, db, tmp_path):
    record, ran = recording(app)
    fill(record, "default", JOBS)
    app.config.max_jobs_per_child, app.config.fetch_batch = 1234, BATCH
    startup_checks.check_jobs(app._parts)
    with (tmp_path / "marks").open("w+b") as file:
        server = Server(app._parts, marks=MarkFile(file))
        server.register()
        server.start()
        try:
            until(lambda: server.drained)
        finally:
            server.stop()
    assert (len(ran), len(db.queued())) == (1234, JOBS - 1234)


def test_a_worker_does_not_fetch_past_jobs_that_are_being_put_back(db, held_up, monkeypatch):
    backlog, server = held_up

    def let_the_worker_go_on(*fields):
        if not backlog.gate.is_set():
            backlog.gate.set()
            time.sleep(0.1)
        return Transition(*fields)

    monkeypatch.setattr(fetcher, "Transition", let_the_worker_go_on)
    server._capsules[0].fetcher.requeue_prefetched()
    backlog.gate.set()
    until(lambda: db.total("processed") == JOBS)
    assert backlog.ran == list(range(JOBS))


def test_jobs_that_are_being_withdrawn_count_as_unsent(held_up, monkeypatch):
    """Otherwise the fetcher's thread could go to sleep at that moment, and a drain or a shutdown would wait for it."""
    capsule_fetcher, withdraw, seen = held_up[1]._capsules[0].fetcher, EarlyFetch.withdraw, []
    monkeypatch.setattr(
        EarlyFetch, "withdraw", lambda early: seen.append(capsule_fetcher.has_unsent) or withdraw(early)
    )
    capsule_fetcher.flush()
    capsule_fetcher._early.expires_at = 0.0
    until(lambda: seen)
    assert seen == [True]


def test_results_that_are_encoded_ahead_are_each_stored_once(app, db, serve):
    double = app.job(name="double", keep_result=60)(lambda number: 2 * number)
    jids = double.perform_bulk(([number] for number in range(JOBS)), keep_jids=True).jids
    serve(app, fetch_batch=BATCH)
    until(lambda: db.total("processed") == JOBS)
    assert [json.loads(db.get(record_key(app._store(), jid)))["result"] for jid in jids[::7]] == [
        *range(0, 2 * JOBS, 14)
    ]
    assert (len(db.keys("*ending:*")), len(app.history), db.in_flight()) == (JOBS, JOBS, [])


def test_outcomes_wait_for_the_next_early_fetch_even_after_the_last_one_is_taken(app, db, serve, monkeypatch):
    monkeypatch.setattr(fetcher, "_ACK_AFTER_EARLY_FETCH", 0.5)
    fetch_early, sent_meanwhile = fetcher.Fetcher._fetch_early, []

    def pause_first(self, *args):
        finished, send_by = self.finished, self._sent_at + 0.5
        time.sleep(5 * fetcher.ACK_AFTER)
        if time.monotonic() < send_by:
            sent_meanwhile.append(self.finished - finished)
        fetch_early(self, *args)

    monkeypatch.setattr(fetcher.Fetcher, "_fetch_early", pause_first)
    recording(app)[0].perform_bulk([number] for number in range(JOBS))
    serve(app, concurrency=1, fetch_batch=BATCH)
    until(lambda: db.total("processed") == JOBS)
    assert sent_meanwhile.count(0) > len(sent_meanwhile) / 2
