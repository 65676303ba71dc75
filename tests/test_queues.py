import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.model.queues import queue_list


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
        ([[["mail"]]], "a list of names"),
    ],
)
def test_a_wrong_list_names_its_fault(written, message):
    with pytest.raises(robin.ConfigError, match=message):
        queue_list("queues", written)
