import base64
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.model import payload

SCALARS = st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats(-1e300, 1e300) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6)


@given(st.lists(VALUES, max_size=3), st.dictionaries(st.text(), VALUES, max_size=2), st.sampled_from([None, 1]))
def test_every_value_is_read_and_written_exactly(args, kwargs, indent):
    job = {"class": "a", "args": args, "kwargs": kwargs}
    raw = json.dumps(job, indent=indent).encode()
    for read in (payload.decode, payload.decode_to_run):
        assert repr(read(raw)) == repr(job)
    assert repr(json.loads(payload.encode(job))) == repr(job)


def test_a_long_number_is_written_as_compactly_as_the_rest():
    raw = f'{{"class":"é","args":[],"kwargs":{{"n":{2**64}}}}}'.encode()
    assert payload.encode(payload.decode_to_run(raw)) == raw


def test_a_job_needs_no_args():
    assert payload.decode(b'{"class":"a"}') == {"class": "a", "args": []}


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (b"{", "The entry is not JSON: .+"),
        (b"[]", 'The entry is not a JSON object with a job\'s name under "class".'),
        (b'{"class":1}', 'The entry is not a JSON object with a job\'s name under "class".'),
        (b'{"class":"a","args":{}}', 'The entry\'s "args" is not a list.'),
        (b'{"class":"a","kwargs":[]}', 'The entry\'s "kwargs" is not an object.'),
    ],
)
def test_what_is_not_a_job_is_named(raw, message):
    with pytest.raises(robin.CorruptJob, match=f"^{message}$"):
        payload.decode(raw)


def test_a_time_is_milliseconds_or_float_seconds():
    stamps = [1500, -1500, 1.5, 2**63 - 1, 2**63, True, "1", None]
    assert list(map(payload.seconds_of, stamps)) == [1.5, -1.5, 1.5, (2**63 - 1) / 1000, None, None, None, None]


def test_a_count_of_failures_that_makes_no_sense_is_none():
    counts = [0, 4, 2**62 - 1, 2**62, -1, True, 1.0, None]
    assert [payload.failures_of({"retry_count": each}) for each in counts] == [1, 5, 2**62, 0, 0, 0, 0, 0]


def test_a_backtrace_comes_back_unless_it_is_damaged_or_huge():
    fits = ["x" * (2**22 - 4)]
    assert payload.unpack_backtrace(payload.pack_backtrace(fits)) == fits
    assert payload.unpack_backtrace(base64.b64encode(zlib.compress(b"[1]"))) == ["1"]
    bad = [None, "?", "YWJj", base64.b64encode(zlib.compress(b"{")), payload.pack_backtrace([fits[0] + "x"])]
    assert list(map(payload.unpack_backtrace, bad)) == [None] * 5


@pytest.mark.parametrize("args", [[2**64], ["a", [2**64]], [{"n": -(2**64)}]])
def test_a_long_number_among_the_args_alone_is_exact(args):
    assert repr(payload.decode_to_run(json.dumps({"class": "a", "args": args}).encode())["args"]) == repr(args)


def test_a_long_number_too_deep_to_read_exactly_is_refused():
    with pytest.raises(robin.CorruptJob, match=r"^The entry is nested too deeply to read\.$"):
        payload._restore_big_integers({}, b"[" * 200_000 + b"1" * 20)


@pytest.mark.parametrize("marks", [{}, {"typed_args": True}], ids=["plain", "typed"])
def test_a_long_number_outside_the_arguments_is_exact_when_a_job_is_to_be_stored_again(marks):
    job = {"class": "a", "args": [], "shard": 2**64 + 1, **marks}
    assert payload.decode(payload.encode(job)) == job


@pytest.mark.parametrize("name", ["a", "typed:a", "guarded:a"])
@pytest.mark.parametrize(
    ("marks", "prefix"),
    [("", ""), ("typed_args", "typed:"), ("guarded", "guarded:"), ("typed_args guarded", "typed:guarded:")],
)
def test_a_stored_name_gains_and_loses_only_the_prefixes_of_its_marks(name, marks, prefix):
    job = {"class": name, "args": [], **dict.fromkeys(marks.split(), True)}
    raw = payload.encode(job)
    assert (json.loads(raw)["class"], payload.name_of(json.loads(raw))) == (prefix + name, name)
    assert [payload.decode(raw), payload.decode_to_run(raw)] == [job, job]


def test_a_job_that_is_marked_as_typed_later_is_stored_like_one_that_always_was():
    job = {"class": "a", "guarded": True}
    marked = payload.with_typed_mark(payload.with_stored_name(job))
    assert marked == payload.with_stored_name({**job, "typed_args": True})


def test_a_typed_jobs_kwargs_must_be_an_object_too():
    with pytest.raises(robin.CorruptJob, match='"kwargs" is not an object'):
        payload.decode_to_run(b'{"class":"typed:a","typed_args":true,"args":[],"kwargs":[]}')
