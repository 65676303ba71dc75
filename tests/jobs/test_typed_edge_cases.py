"""Typed values that are too large or too deep, or that only nearly come back as they were."""

import sys
from dataclasses import dataclass, field

import pydantic
import pytest

import robin
from robin.jobs.refusals import BadValue, TooLarge
from robin.jobs.typed.annotations import NO_CLASSES, KnownClasses
from robin.jobs.typed.comparison import is_exact_copy
from robin.jobs.typed.display import as_text
from robin.jobs.typed.objects import StoredObject
from robin.jobs.typed.reader import Malformed, ValueReader, read_written, read_written_value, rebuilt_arguments
from robin.jobs.typed.writer import ValueWriter


class Handle:
    pass


class Upload(pydantic.BaseModel, arbitrary_types_allowed=True):
    handle: Handle


@dataclass
class Order:
    total: int = field(init=False)
    id: int


def job(upload: Upload, order: Order):
    pass


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_nan_is_a_copy_only_of_nan():
    assert [is_exact_copy(each, float("nan")) for each in (float("nan"), 1.0)] == [True, False]


def test_what_is_nested_past_the_limit_is_shown_as_dots():
    assert as_text(nested(200)) == "[" * 101 + "..." + "]" * 101


def test_a_stored_value_that_is_too_deep_to_read_is_malformed():
    with pytest.raises(Malformed, match="nested too deeply"):
        ValueReader(NO_CLASSES).value(nested(sys.getrecursionlimit()))


def test_bytes_that_have_no_room_are_refused():
    with pytest.raises(TooLarge):
        ValueWriter(NO_CLASSES, 100).value(bytes(101))


def test_a_models_field_that_pydantic_cannot_convert_is_refused():
    with pytest.raises(BadValue) as refusal:
        ValueWriter(KnownClasses.of(job), 1000).value(Upload(handle=Handle()))
    assert (refusal.value.path, refusal.value.problem.startswith("is of type Handle")) == (["handle"], True)


def test_a_field_that_was_never_set_stays_unset():
    classes = KnownClasses.of(job)
    assert vars(ValueReader(classes).value(ValueWriter(classes, 1000).value(Order(7)))) == {"id": 7}


@pytest.mark.parametrize(
    "value",
    ["x" * 100, 2**1000, [None] * 100, {"x" * 100: 1}, [["x" * 30]] * 4],
    ids=lambda value: type(value).__name__,
)
def test_other_values_that_have_no_room_are_refused(value):
    with pytest.raises(TooLarge):
        ValueWriter(NO_CLASSES, 100).value(value)


@pytest.mark.parametrize("stored", [{"$uuid": "12"}, {"$bytes": "a b c d"}, {"$tuple": "ab"}], ids=str)
def test_a_written_value_that_is_not_of_its_type_is_refused_and_not_guessed_at(stored):
    problem = rf'what is under "\{next(iter(stored))}" is not a value of that type\.$'
    with pytest.raises(robin.ArgumentError, match=f"^The signal: {problem}"):
        read_written_value("The signal", stored)
    with pytest.raises(robin.ArgumentError, match=f'^Job "job": {problem}'):
        read_written("job", {"args": [stored]}, None)


def test_a_written_object_needs_its_class_only_where_the_jobs_code_is():
    stored, kept = {"$Order": {"id": 7}}, StoredObject("Order", {"id": 7})
    written = {"args": [], "kwargs": {"order": stored}}
    assert [read_written("job", written, None)["kwargs"]["order"], read_written_value("It", stored)] == [kept, kept]
    assert vars(read_written("job", written, KnownClasses.of(job))["kwargs"]["order"]) == {"id": 7}
    with pytest.raises(robin.ArgumentError, match='name no class "Order"'):
        read_written("job", written, NO_CLASSES)


@pytest.mark.parametrize(
    ("stored", "args", "kwargs"),
    [
        ({}, [], {}),
        ({"args": [{"$tuple": []}]}, [{"$tuple": []}], {}),
        (
            {"typed_args": True, "args": [{"$Gone": 1}], "kwargs": {"a": {"$set": []}}},
            [StoredObject("Gone", 1)],
            {"a": set()},
        ),
        ({"typed_args": True, "args": [{"$tuple": []}, {"$uuid": 1}]}, [{"$tuple": []}, {"$uuid": 1}], {}),
    ],
)
def test_a_stored_jobs_arguments_are_rebuilt_as_far_as_they_can_be(stored, args, kwargs):
    assert rebuilt_arguments(stored, NO_CLASSES) == {"args": args, "kwargs": kwargs}
