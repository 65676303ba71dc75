"""The search language, and changes that keep to the jobs that were counted."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robin
from robin.data.given import GivenEntries
from robin.data.search import Displayed, Search, SearchTerm
from robin.store.store import Store

JOB = Displayed(
    jid="aa1798bb",
    name="shop.Send",
    queue="mail",
    args=[1798, "redis://:hunter2@host"],
    kwargs={"account_id": 77001, "who": "Zoë Smith", "ids": [1, 2], "to": {"city": "Oslo"}, "rate": 0.25, "copy": True},
    tags=["vip"],
    error_class="KeyError",
    error_message="no such row",
    parameters=lambda: ["customer_id"],
    labels=lambda: {"group": "tenant", "key": "acme"},
)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "job:shop.Send",
            "queue:mail",
            "error:KeyError",
            "tag:vip",
            "jid:aa1798bb",
            "aa1798bb",
            "SEND",
            "ZOË",
            "1798",
        ],
        *["customer_id=1798", "account_id=77001,", "arg:2", "city=Oslo", "copy=true", "rate=0.25", "0.25"],
        "",
        *["group:tenant key:acme", '"class":"shop.Send",', '"error_class":"KeyError"', '"account_id":77001'],
        'who="Zoë Smith"',
        "ids=[1, 2], rate=0.25",
        "ids=[1,2]",
        'to={"city": "Oslo"}',
        '"such row"',
        JOB.arguments_text().partition('host", ')[2],
    ],
)
def test_a_search_finds_what_is_displayed(text):
    assert Search.parse(text).matches(JOB)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "job:shop",
            "job:shop.send",
            "queue:mai",
            "error:Key",
            "tag:v",
            "jid:aa",
            "aa1798",
            "179",
            "798",
            "25",
            "hunter2",
        ],
        *["customer_id=179", "account_id=1798", "arg:3", "who=Zoë", "ids=[1]", "ids=[1,", "arg:redis://:hunter2@host"],
        *["group:acme", "limit:acme", '"class":"mail"', '"rate":77001', "customer_id=2"],
        "job:shop.Send tag:other",
        '"row such"',
        '"C:\\dir"',
    ],
)
def test_a_search_does_not_match_part_of_a_value_or_what_is_hidden(text):
    assert not Search.parse(text).matches(JOB)


@pytest.mark.parametrize(
    ("text", "is_found"),
    [("price=1.10", True), ("arg:1.10", True), ("price=1.1", False), ("arg:extra", True), ("price=extra", False)],
)
def test_a_typed_value_is_found_by_its_parameters_name(text, is_found):
    job = Displayed(args=[{"$decimal": "1.10"}, "extra"], is_typed=True, parameters=lambda: ["price"])
    assert Search.parse(text).matches(job) is is_found


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("job:a b", [("job", "a"), ("text", "b")]),
        ('id=7 to="a b"', [("arg", "7", "id"), ("arg", "a b", "to")]),
        ('"id=7" "job:a" error:a:b', [("text", "id=7"), ("text", "job:a"), ("error", "a:b")]),
    ],
)
def test_a_search_is_shown_as_it_was_typed(text, terms):
    search = Search.parse(text)
    assert (search.terms, str(search)) == (tuple(SearchTerm(*term) for term in terms), text)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("ids=[1,2], a", [("arg", "[1, 2]", "ids"), ("text", "a")]),
        ("ids=" + "[" * 3000, [("arg", "[" * 3000, "ids")]),
        ('"queue":"mail"', [("queue", "mail")]),
        ('"C:\\dir"', [("text", "C:\\dir")]),
    ],
    ids=["a list and its comma", "a list that is too deep", "stored JSON", "a Windows path"],
)
def test_pasted_text_is_read_as_it_was_meant(text, terms):
    assert Search.parse(text).terms == tuple(SearchTerm(*term) for term in terms)


def test_text_is_found_in_an_argument_although_json_escapes_it():
    job = Displayed(args=["C:\\dir"])
    assert [Search([SearchTerm("text", text)]).matches(job) for text in ("C:\\dir", "D:\\dir", "C:\\dip")] == [
        True,
        False,
        False,
    ]


def test_a_typed_value_is_found_as_it_is_shown_and_not_by_its_tag():
    job = Displayed(args=[{"$tuple": [1, 2]}], is_typed=True)
    terms = [SearchTerm("arg", job.arguments_text()), SearchTerm("text", "$tuple")]
    assert [Search([term]).matches(job) for term in terms] == [True, False]


def test_a_search_may_reach_its_limits():
    assert [len(Search.parse(text).terms) for text in ("a" * 4000, "a " * 40)] == [1, 40]


@given(st.lists(st.tuples(st.sampled_from(["job", "error", "arg", "text"]), st.text(' ",:=\\a1[]\n', max_size=6))))
def test_terms_are_read_back_as_they_were_written(pairs):
    terms = tuple(SearchTerm(kind, value) for kind, value in pairs[:10])
    assert Search.parse(str(Search(terms))).terms == terms


@pytest.mark.parametrize("text", ["a" * 4001, "a " * 41, None])
def test_a_search_has_limits(app, text):
    with pytest.raises(robin.ConfigError, match="4,000 characters and 40 terms"):
        app.dead.search(text)


def test_search_ignores_the_hidden_fields_that_scan_matches(app, db):
    @app.job(name="bill")
    def bill(customer_id): ...

    bill.perform_in(60, 1798)
    db.zadd("robin:schedule", {json.dumps({"class": "bill", "args": [1], "jid": "1798a", "created_at": 1798}): 1})
    db.zadd("robin:schedule", {"not a job": 2})
    assert len(list(app.scheduled.scan("1798"))) == 2
    for text in ("1798", "customer_id=1798"):
        assert [entry.args for entry in app.scheduled.search(text)] == [[1798]]
    assert [entry.raw for entry in app.scheduled.search('"not a"')] == [b"not a job"]
    assert repr(app.scheduled.search("job:bill")) == "<Matches 'job:bill' in <JobSet scheduled>>"


def test_a_snapshot_leaves_out_later_jobs_even_if_they_sort_first(app):
    for number in range(3):
        app.push("job", [number], wait=600)
    counted = app.scheduled.search("job:job").snapshot()
    next(iter(app.scheduled)).delete()
    for number in range(3, 8):
        app.push("job", [number], wait=60)
    assert (repr(counted).startswith("<JobSnapshot of 3"), counted.clear()) == (True, 2)
    assert sorted(entry.args[0] for entry in app.scheduled) == [3, 4, 5, 6, 7]


def test_a_job_that_comes_back_to_its_collection_is_changed_once(app, db):
    app.remote("job")(lambda number: None).set(wait=60).perform_bulk([n] for n in range(1200))
    assert app.scheduled.search("job:job").retry_all(spread_interval=86_400) == 1200
    db.lpush("robin:queue:twins", *[json.dumps({"class": "job", "args": [], "jid": "j", "queue": "twins"})] * 2)
    counted = app.queues["twins"].snapshot()
    assert (len(counted), counted.move_to("twins"), app.queues["twins"].size) == (2, 2, 2)


@settings(max_examples=8)
@given(st.integers(0, 1500), st.integers(1, 700), st.integers(0, 400))
def test_deleting_from_a_queue_that_has_moved_keeps_the_others_in_order(app, db, count, every, fetched):
    db.flushall()
    app.remote("job")(lambda number, kind: None).perform_bulk(
        [n, "keep" if n % every else "drop"] for n in range(count)
    )
    queue = app.queues["default"]
    counted = queue.search("drop").snapshot()
    if fetched:
        db.rpop("robin:queue:default", fetched)
    assert counted.clear() == sum(n % every == 0 for n in range(fetched, count))
    assert [entry.args[0] for entry in queue] == [n for n in range(fetched, count) if n % every]


def test_each_operation_has_a_form_to_await(app):
    jids = [app.push("job", [number]).jid for number in range(5)]

    async def use(jobs):
        counted = await jobs.snapshot()
        app.push("late")
        assert (await counted.count(), (await jobs.find(jids[1])).args) == (5, [1])
        assert [entry.jid async for entry in jobs.search("job:job")] == jids
        assert (await jobs.search("arg:0").kill_all(), await app.dead.aio.retry_all()) == (1, 1)
        assert (await jobs.search("arg:1").move_to("low"), await counted.search("arg:2").clear()) == (1, 1)

    asyncio.run(use(app.queues["default"].aio))
    assert app.stats().queues == {"default": 4, "low": 1}


def test_large_jobs_are_moved_a_few_at_a_time_so_that_no_call_holds_redis(app, monkeypatch):
    for _ in range(6):
        app.push("job", ["x" * 600_000], wait=60)
    entries = list(app.scheduled)
    calls, run = [], Store.run

    def counted(store, script, *args, **options):
        result = run(store, script, *args, **options)
        calls.extend([result[0]] if script == "move_jobs" else [])
        return result

    monkeypatch.setattr(Store, "run", counted)
    assert GivenEntries(app.scheduled, entries).move_to("large") == app.queues["large"].size == 6
    assert set(calls) == {2}


def test_a_queue_with_many_copies_of_the_same_bytes_is_read_to_its_end(app, db):
    app.push("copied")
    db.lpush("robin:queue:default", *db.lrange("robin:queue:default", 0, 0) * 1099)
    app.push("last")
    queue = app.queues["default"]
    assert (len(queue.search("job:copied")), len(queue.search("job:last"))) == (1100, 1)
    assert (queue.search("job:copied").clear(), queue.size) == (1100, 1)
