import json
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.model.queues import Selection, patterns, queue_list, queue_name


@given(st.dictionaries(st.from_regex(r"[a-zé][a-z0-9:._-]{0,8}", fullmatch=True), st.none() | st.integers(1, 999)))
def test_every_way_to_write_a_list_of_queues_reads_the_same(queues):
    pairs = [[name] if weight is None else [name, weight] for name, weight in queues.items()]
    flags = [",".join(map(str, pair)) for pair in pairs]
    for written in (queues, pairs, flags, ",".join(flags), " , ".join(flags) + ","):
        assert queue_list("queues", written) == tuple(queues.items())
    assert queue_list("queues", queue_list("queues", queues)) == tuple(queues.items())


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["mail", "mail,2"], 'Queue "mail" is listed twice'),
        ("3,mail", "follows no queue"),
        ("mail,0", 'The weight of queue "mail" must be a whole number'),
        ("mail,1.5", "must be a whole number"),
        ("mail low", "no \\*, comma or whitespace"),
        ([[["mail"]]], "^queues must be a list of names.*, not \\[.mail.\\]"),
        ([[{"mail": 1}]], "a list of names"),
        (True, "a list of names"),
        ({"mail": 0}, 'The weight of queue "mail" must be a whole number'),
        ("mail low*", "^A queue must be"),
        ("mail\0*", "^A queue must be"),
    ],
)
def test_a_wrong_list_names_its_fault(written, message):
    with pytest.raises(robin.ConfigError, match=message):
        queue_list("queues", written)


@pytest.mark.parametrize("name", ["mail*", "12", "", pytest.param("x" * 201, id="long"), "a\0", 5])
def test_a_wrong_name_is_refused(name):
    with pytest.raises(robin.ConfigError, match=r"^retry_queue must be a name of up to 200 characters"):
        queue_name("retry_queue", name)


def test_a_list_of_patterns_may_be_missing_and_each_may_be_as_long_as_a_name():
    longest = "x" * 199 + "*"
    assert [patterns("excluded", each) for each in (None, ["a, b*", longest])] == [(), ("a", "b*", longest)]


def selection(queues=None, **fields):
    return Selection(queue_list("queues", queues), **fields)


@pytest.mark.parametrize(
    ("listed", "queue", "index"),
    [
        (None, "mail", 0),
        ("sms,mail", "mail", 1),
        ("sms,mail", "mailer", None),
        ("sms,m*,*l", "mail", 1),
        ("m*,mail,*l", "mail", 1),
        ("[ab]*", "a1", None),
        ("[ab]*", "[ab]1", 0),
        ("a?*", "ab1", None),
        ("a?*", "a?1", 0),
    ],
)
def test_a_queue_matches_its_name_or_else_the_first_pattern_and_the_only_wildcard_is_a_star(listed, queue, index):
    assert selection(listed).match_index(queue, 0) == index


def test_an_excluded_queue_or_a_priority_out_of_range_is_not_worked():
    chosen = selection(excluded=("slow*",), lowest=1, highest=2)
    assert [chosen.match_index("mail", priority) for priority in range(4)] == [None, 0, 0, None]
    assert chosen.match_index("slowest", 1) is None


@pytest.mark.parametrize(
    ("listed", "workers"),
    [
        ([None, "m*", "mail"], ["mail"]),
        ([None, "m*", "*l"], ["m*", "*l"]),
        ([None, "sms", None], [None, None]),
    ],
)
def test_a_queue_goes_to_the_capsules_with_the_most_specific_match(listed, workers):
    others = tuple(map(selection, listed))
    assert [each for each in listed if selection(each, others=others).match_index("mail", 0) is not None] == workers


def test_a_selection_comes_back_from_a_heartbeat():
    own = selection("mail,3,s*", excluded=("slow",), lowest=1, highest=2)
    chosen = replace(own, others=(selection("sms"),))
    assert Selection.from_json(json.loads(json.dumps(asdict(chosen)))) == chosen
