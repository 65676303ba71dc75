"""What each released format stored still opens, and runs to its end."""

import importlib
import re
import sys
from decimal import Decimal

import pytest

from robin.app.features import LUA_FOLDERS
from robin.integrations.celery import apps
from robin.store.keys import Keys
from tests.promises import dumps
from tests.support.clock import Clock
from tests.support.waiting import until

DUMPS = dumps.read("format")
KEYS_IN_NO_DUMP = {
    "placeholder": "It never exists.",
    "durability": "It is gone in a second, and is never read.",
    "limiter_turn": "It is gone in two seconds.",
    "limiter_called": "It is gone in five seconds.",
    "limited_gone": "It is emptied within a second.",
    "departures": "It is gone at the leader's next heartbeat.",
    "alone": "It marks a live process that runs a suspect.",
    "waiter": "It marks a live process that waits to run one.",
}


@pytest.fixture
def shop(redis_server, monkeypatch):
    monkeypatch.setenv("STORE", redis_server.url)
    monkeypatch.setattr(apps, "current_apps", [])
    yield importlib.import_module("tests.promises.shop")
    del sys.modules["tests.promises.shop"]


def test_every_kind_of_key_is_in_some_dump():
    every_dump = [dump for kind in ("format", "features", "partitions", "celery") for dump in dumps.read(kind).values()]
    names = {re.sub(r"^\{robin(\.\d+)?\}:", "robin:", parts[2]) for dump in every_dump for parts in dump["keys"]}
    keys = Keys.under("robin:", None)
    of_features = {kind: keys.of(key) for folder in LUA_FOLDERS for kind, key in folder.keys.items()}
    starts = {kind: start.decode() for kind, start in (keys._asdict() | of_features).items()}
    missing = {
        kind
        for kind, start in starts.items()
        if not any(name == start or (start.endswith(":") and name.startswith(start)) for name in names)
    }
    assert sorted(missing) == sorted(KEYS_IN_NO_DUMP)


@pytest.mark.parametrize("dump", DUMPS.values(), ids=DUMPS)
def test_it_opens_whole(dump, shop, db):
    app, ids = shop.app, dump["ids"]
    dumps.load(lambda key: db, dump, later=0)
    Clock(app, db).set(dump["at"])
    queues = {name: queue.size for name, queue in app.queues.items() if queue.size}
    assert queues == {"crashy": 1, "later": 9, "long": 1200}
    assert (app.queues["crashy"].paused, len(app.scheduled), len(app.retries)) == (True, 2, 1)
    assert sorted(each.name for each in app.running) == ["count", "hold", "hold"]
    for dead in (app.dead, app.dead_set("payments")):
        assert [each.error_backtrace[-1] for each in dead] == ["ValueError: It is broken."]
    assert app.handle(ids["done"]).result(1) == [[2**63 - 1, [], {}, 1.0], {}]
    (parent,) = app.batches.list(tag="import")
    assert (parent.bid, parent.status().failures, parent.status().children) == (ids["parent"], 1, 1)
    assert {each.name: round(each.in_use) for each in app.limiter.usage()} == dict.fromkeys(
        ["one", "bucket", "window", "leaky", "points"], 1
    )
    assert (app.cron["paused"].paused, len(app.cron["yearly"].history())) == (True, 1)
    assert [each.label for each in app.deploys] == ["v1"]
    assert list(app.profiles) == [ids["done"]]
    assert app.metrics.recent(minutes=10).jobs["work"].succeeded >= 3


@pytest.mark.parametrize("dump", DUMPS.values(), ids=DUMPS)
def test_it_runs_to_the_end(dump, shop, db, serve):
    app, ids, later = shop.app, dump["ids"], 700
    dumps.load(lambda key: db, dump, later)
    clock = Clock(app, db)
    clock.set(dump["at"] + later)
    assert not shop.work.set(queue="later", unique_for=3600).perform_async("unique").pushed
    assert app.dead.retry_all() + app.dead_set("payments").retry_all() == 2
    app.queues["crashy"].resume()
    shop.celery.finalize()
    serve(app, heartbeat_interval=0.1, poll_interval=0.1)
    expected = [
        *("suspect", "holder", "waiter", "item 3", "item 4", "encrypted", "dead", "dead in its own set", "retrying"),
        *("member 1", "member 2", "child of 2", "parent of 1", "abandoned of 0"),
        *("priority", "unique", "debounced", "scheduled"),
    ]

    def finished():
        clock.advance(0.1)
        return len(shop.ran) >= len(expected) and not (app.stats().enqueued or db.in_flight())

    until(finished)
    assert sorted(shop.ran) == sorted(expected)
    assert app.handle(ids["secret"]).result(1) == [["card"], {"pin": 1}]
    assert [shop.celery.AsyncResult(ids[name]).get(20) for name in ("chain", "chord")] == [Decimal(8), Decimal(9)]
    assert [len(each) for each in (app.scheduled, app.retries, app.dead)] == [0, 0, 0]
    assert not [
        key for start in ("unique:", "debounce:", "sifted:", "recoveries") for key in db.keys(f"robin:{start}*")
    ]
