"""Values that JSON lacks: that each comes back as it was sent, how it is stored, and what is refused."""

# ruff: noqa: DTZ001 - a time with no zone must come back too

import enum
import os
import re
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import MappingProxyType
from typing import Annotated, Final, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import numpy
import orjson
import pydantic
import pytest
from django.utils.functional import SimpleLazyObject, lazy, lazystr
from django.utils.safestring import SafeString
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.jobs.typed.annotations import KnownClasses
from robin.jobs.typed.objects import ClassMismatch
from robin.jobs.typed.reader import Malformed, ValueReader
from robin.jobs.typed.writer import ValueWriter

NEW_YORK = ZoneInfo("America/New_York")
T = TypeVar("T")


class Colour(enum.StrEnum):
    RED = "red"


class Size(enum.Enum):
    SMALL = (1, 2)
    LARGE = 3


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: object
    y: object = 0


@dataclass(frozen=True)
class Box:
    content: object
    labels: tuple = field(default_factory=tuple)
    fragile: bool = False


class Patch(pydantic.BaseModel, extra="allow"):
    name: object = None
    id: UUID = pydantic.Field(default_factory=uuid4, validation_alias="name")


class Link(pydantic.BaseModel):
    url: pydantic.HttpUrl
    password: pydantic.SecretStr | None = None


def echo(hint=object):
    """Returns a function that passes a value through a job whose parameter has that annotation."""

    def job(value):
        return value

    job.__annotations__["value"] = hint
    return robin.Robin().job(name="echo")(job).perform_inline


def exactly(value):
    """A form of the value in which `==` also compares types, zones, folds, signs, order and unset fields."""
    if isinstance(value, pydantic.BaseModel):
        return type(value), exactly(dict(value)), value.model_fields_set
    if isinstance(value, Box):
        return Box, exactly(vars(value))
    if isinstance(value, dict):
        return type(value), exactly(list(value.items()))
    if isinstance(value, set | frozenset):
        return type(value), sorted(str(exactly(item)) for item in value)
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    return type(value), hex(value) if type(value) is int else repr(value)


ZONES = st.sampled_from([None, UTC, NEW_YORK, ZoneInfo("UTC"), timezone(timedelta(seconds=-3601), "Ship time")])
TEXT = st.text(st.characters(codec=None) | st.sampled_from("\\u$\udce9"), max_size=6) | st.sampled_from(
    ["$uuid", "$Box"]
)
HASHABLE = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**2100), 2**2100),
    st.floats(allow_nan=False),
    st.complex_numbers(allow_nan=False),
    st.decimals(allow_nan=False),
    TEXT,
    st.binary(max_size=6),
    st.uuids(),
    st.dates(),
    st.times(timezones=ZONES),
    st.datetimes(timezones=ZONES),
    st.datetimes(datetime(2026, 11, 1), datetime(2026, 11, 1, 3), timezones=st.just(NEW_YORK)),
    st.datetimes(datetime(2026, 3, 8, 1), datetime(2026, 3, 8, 4), timezones=st.just(NEW_YORK)),
    st.timedeltas(),
    st.builds(lambda kind, text: kind(text), st.sampled_from([Path, PurePosixPath, PureWindowsPath]), TEXT),
    st.sampled_from([*Colour, *Size, Access(0), Access.READ, Access(3)]),
)
KEYS = HASHABLE | st.tuples(HASHABLE, HASHABLE) | st.frozensets(HASHABLE, max_size=2)
VALUES = st.recursive(
    KEYS | st.floats() | st.decimals() | st.sets(KEYS, max_size=3) | st.builds(bytearray, st.binary(max_size=3)),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(TEXT | KEYS, inner, max_size=3),
        st.dictionaries(KEYS, inner, max_size=2).map(OrderedDict),
        st.builds(Point, inner, inner),
        st.builds(Box, inner),
        st.builds(lambda name: Patch(more=[1]).model_copy(update={"name": name}), inner),
    ),
    max_leaves=8,
)
ECHO_ANYTHING = echo(Colour | Size | Access | Point | Box | Patch | OrderedDict)


@given(VALUES)
def test_every_value_comes_back_exactly(value):
    assert exactly(ECHO_ANYTHING(value)) == exactly(value)


EACH_STORED_FORM = pytest.mark.parametrize(
    ("value", "stored"),
    [
        (UUID(int=1), {"$uuid": "00000000-0000-0000-0000-000000000001"}),
        (datetime(2026, 1, 2, tzinfo=UTC), {"$datetime": "2026-01-02T00:00:00+00:00"}),
        (
            datetime(2026, 11, 1, 1, 30, tzinfo=NEW_YORK, fold=1),
            {"$datetime": "2026-11-01T01:30:00-05:00[America/New_York][fold=1]"},
        ),
        (date(2026, 1, 2), {"$date": "2026-01-02"}),
        (time(9), {"$time": "09:00:00"}),
        (timedelta(minutes=1.5), {"$timedelta": 90}),
        (timedelta(days=-2, seconds=1), {"$timedelta": -172_799}),
        (timedelta(days=9999, microseconds=1), {"$timedelta": 863_913_600.000001}),
        (timedelta(days=-10_000, microseconds=1), {"$timedelta": [-10_000, 0, 1]}),
        (time(1, 30, fold=1), {"$time": "01:30:00[fold=1]"}),
        (time(9, tzinfo=timezone(timedelta(hours=2))), {"$time": "09:00:00+02:00"}),
        (time(9, tzinfo=timezone(timedelta(hours=2), "Ship time")), {"$time": "09:00:00+02:00[name=Ship time]"}),
        (Decimal("1.10"), {"$decimal": "1.10"}),
        (b"\xff", {"$bytes": "/w=="}),
        (Path(os.fsdecode(b"caf\xe9")), {"$path": "caf\\udce9"}),
        ("\udce9", {"$str": "\\udce9"}),
        (2**64, {"$int": "18446744073709551616"}),
        (-(2**63) - 1, {"$int": "-9223372036854775809"}),
        (2**2000, {"$int": "0x1" + "0" * 500}),
        ((-(2**63), 2**64 - 1, 0.5, None, True), {"$tuple": [-(2**63), 2**64 - 1, 0.5, None, True]}),
        ({"b", 2, "a"}, {"$set": [2, "a", "b"]}),
        ({"\udce9": 1}, {"$dict": [[{"$str": "\\udce9"}, 1]]}),
        ({"$a": (), "b": {"c": ()}}, {"$a": {"$tuple": []}, "b": {"c": {"$tuple": []}}}),
        (float("-inf"), {"$float": "-inf"}),
        ((1, "a"), {"$tuple": [1, "a"]}),
        ({10, 9}, {"$set": [9, 10]}),
        ({1: "a"}, {"$dict": [[1, "a"]]}),
        (({"$uuid": 1},), {"$tuple": [{"$dict": [["$uuid", 1]]}]}),
        (Size.LARGE, {"$Size": "LARGE"}),
        (Point(1), {"$Point": {"x": 1, "y": 0}}),
        (
            Link(url="https://a.test"),
            {"$Link": {"url": {"$pydantic": "https://a.test/"}, "$unset": {"password": None}}},
        ),
    ],
    ids=lambda value: type(value).__name__,
)


@EACH_STORED_FORM
def test_the_stored_form_is_readable_json(app, db, value, stored):
    @app.job(name="job")
    def job(value: Size | Point | Link): ...

    job.perform_async(value)
    [payload] = db.queued()
    assert (payload["class"], payload["typed_args"], payload["args"]) == ("typed:job", True, [stored])
    assert [(entry.name, exactly(entry.args)) for entry in app.queues["default"]] == [("job", exactly([value]))]


@EACH_STORED_FORM
def test_a_value_is_written_in_no_more_room_than_it_takes_and_is_read_back(value, stored):
    def job(value: Size | Point | Link): ...

    writer = ValueWriter(KnownClasses.of(job), room=len(orjson.dumps(stored)))
    assert (writer.value(value), writer.has_tags) == (stored, True)
    assert exactly(read(stored)) == exactly(value)


class Moment(datetime):
    nanosecond = 0


class Finer(datetime):
    nanosecond = 1


@pytest.mark.parametrize(
    ("value", "arrives"),
    [
        (Colour.RED, "red"),
        (enum.IntEnum("Level", "LOW").LOW, 1),
        (SafeString("<b>"), "<b>"),
        (lazystr("Hello"), "Hello"),
        ({SafeString("key"): 1}, {"key": 1}),
        (OrderedDict(b=1, a=2), {"b": 1, "a": 2}),
        (defaultdict(list, a=[1]), {"a": [1]}),
        (numpy.int64(7), 7),
        (numpy.float32(0.5), 0.5),
        (numpy.float64(0.1), 0.1),
        (numpy.bool_(True), True),
        (numpy.str_("a"), "a"),
        (numpy.datetime64("2026-01-02"), date(2026, 1, 2)),
        (Moment(2026, 1, 2), datetime(2026, 1, 2)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_subclass_that_no_annotation_names_arrives_as_its_base_type(value, arrives):
    assert exactly(echo()(value)) == exactly(arrives)


@pytest.mark.parametrize(("hours", "zone", "fold"), [(-4, NEW_YORK, 0), (-5, NEW_YORK, 1), (-3, None, 0)])
def test_a_pytz_zone_keeps_its_name_if_its_offset_is_one_that_the_zone_has(hours, zone, fold):
    class AsInPytz(tzinfo):
        zone = "America/New_York"

        def utcoffset(self, _):
            return timedelta(hours=hours)

    got = echo()(datetime(2026, 11, 1, 1, 30, tzinfo=AsInPytz()))
    offset = timedelta(hours=hours)
    assert (got.tzinfo, got.fold, got.utcoffset()) == (zone or timezone(offset), fold, offset)


def test_a_job_whose_values_end_up_plain_is_stored_as_a_plain_job(app, db):
    app.push("job", [Colour.RED], {SafeString("count"): numpy.int64(1)})
    app.push("typed:job", [{"$uuid": "text"}])
    first, second = db.queued()
    assert (first["class"], first["args"], first["kwargs"]) == ("job", ["red"], {"count": 1})
    assert "typed_args" not in first | second
    assert {entry.name: entry.args for entry in app.queues["default"]}["typed:job"] == [{"$uuid": "text"}]


class Shipment(TypedDict):
    box: Box


@dataclass
class Tree(Generic[T]):
    root: "Box"
    children: "list[Tree]"


class Parcel(pydantic.BaseModel):
    boxes: dict[str, Box]


@pytest.mark.parametrize(
    "hint",
    [
        "Box",
        list[dict[str, Box | None]],
        Annotated[Box, "a note"],
        NewType("Gift", Box),
        TypeVar("Boxed", bound=Box),
        Shipment,
        Tree[int],
        Parcel,
    ],
    ids=str,
)
def test_a_class_is_found_at_any_depth_of_an_annotation(hint):
    assert echo(hint)(Box(1)) == Box(1)


def test_other_ways_to_name_a_class():
    assert echo(Literal[Size.LARGE])(Size.LARGE) is Size.LARGE
    assert exactly(echo(Counter[str])(Counter("aab"))) == exactly(Counter("aab"))
    assert exactly(echo(tuple[int, int])(Point(1, 2))) == exactly((1, 2))


def test_generic_models_and_slots():
    class Page(pydantic.BaseModel, Generic[T]):
        items: list[T]

    @dataclass(slots=True, frozen=True)
    class Slim:
        id: UUID

    for page in (Page(items=[Slim(UUID(int=1))]), Page[Slim](items=[Slim(UUID(int=1))])):
        assert exactly(echo(Page[Slim])(page)) == exactly(page)


def test_two_classes_with_one_name_are_kept_apart():
    other = enum.Enum("Size", "LARGE", module="elsewhere")
    assert echo(Size | other)([Size.LARGE, other.LARGE]) == [Size.LARGE, other.LARGE]


def test_an_instance_is_restored_and_not_constructed_again():
    @dataclass
    class Price:
        cents: int

        def __post_init__(self):
            self.cents *= 100
            self.text = f"{self.cents} cents"

    assert vars(echo(Price)(Price(2))) == {"cents": 200, "text": "200 cents"}


@dataclass(frozen=True)
class Crate(Box):
    pass


@pytest.mark.parametrize(
    ("hint", "value", "message"),
    [
        (object, Box(1), "is of the dataclass Box, and only a class that the job's annotations name .* Add Box to"),
        (object, Size.LARGE, "is of the enum Size"),
        (object, Point(1), "is of the named tuple Point"),
        (object, Patch(), "is of the pydantic model Patch"),
        (Box, Crate(1), re.escape("Name the subclass too, as in Box | Crate")),
        ("shop.Box", Box(1), "The annotation shop.Box can't be evaluated"),
        (object, object(), "is of type object, which can't be stored. Pass an id"),
        (object, deque(), "Pass a list"),
        (object, MappingProxyType({}), "Pass a dict"),
        (object, Finer(2026, 1, 2), "Round it to microseconds"),
        (object, numpy.datetime64(1, "ns"), "is of type datetime64"),
        (Box, Box({7: object()}), re.escape('["content"][7] is of type object')),
        (Link, Link(url="https://a.test", password="hunter2"), re.escape('["password"] is of type SecretStr')),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_can_not_be_rebuilt_is_refused_with_its_path_and_the_remedy(hint, value, message):
    with pytest.raises(robin.ArgumentError, match=rf'Job "echo": kwargs\["value"\]\[0\].*{message}'):
        echo(hint)(value=[value])


def test_a_keyword_must_be_text(app):
    with pytest.raises(robin.ArgumentError, match="kwargs has a key that is not text"):
        app.push("job", kwargs={1: 2})


@pytest.mark.parametrize(("wrap", "limit"), [(lambda value: (value,), 50), (lambda value: {1: value}, 33)])
def test_nesting_is_limited_by_the_depth_of_the_stored_json(wrap, limit):
    value = 1
    for _ in range(limit):
        value = wrap(value)
    assert echo()(value) == value
    with pytest.raises(robin.ArgumentError, match=r'Job "echo": .* nested over 100 deep'):
        echo()(wrap(value))


def read(stored):
    def job(value: Box | Point | Size | Link): ...

    return ValueReader(KnownClasses.of(job)).value(stored)


def test_a_field_that_a_deploy_has_added_gets_its_default():
    assert read([{"$Box": {"content": 1}}, {"$Point": {"x": 1}}]) == [Box(1), Point(1)]


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"$Box": {}}, "Box needs the field content"),
        ({"$Box": {"content": 1, "weight": 2}}, "Box has no field weight"),
        ({"$Point": {"x": 1, "z": 2}}, "Point has no field z"),
        ({"$Link": {}}, "Link needs the field url"),
        ({"$Link": {"url": "", "$extra": {"more": 1}}}, "Link has no field"),
        ({"$Size": "HUGE"}, "Size has no such member"),
        ({"$this.Zen": {}}, 'name no class "this.Zen"'),
    ],
)
def test_a_stored_object_that_does_not_fit_the_code_is_not_guessed_at(stored, message):
    with pytest.raises(ClassMismatch, match=message):
        read(stored)
    assert "this" not in sys.modules


def test_an_edited_offset_chooses_the_pass_of_a_repeated_hour():
    assert read({"$datetime": "2026-11-01T01:30:00-05:00[America/New_York]"}).fold == 1


TAGS = "uuid datetime date time timedelta decimal bytes path int float str complex tuple set dict Box Size Point Link"
ANY_JSON = st.recursive(
    st.none() | st.integers(-5, 2**62) | st.floats(-1e300, 1e300) | st.sampled_from(["", "1", "12:00[../x]", "x"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([f"${tag}" for tag in [*TAGS.split(), "extra", "unset"]] + ["x"]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from(TAGS.split()), ANY_JSON)
def test_damaged_json_raises_only_the_readers_own_errors(tag, content):
    stored = {f"${tag}": content}
    before = orjson.dumps(stored)
    with suppress(Malformed, ClassMismatch):
        read(stored)
    assert orjson.dumps(stored) == before


@pytest.mark.parametrize("value", [lazy(lambda: 3, int)(), SimpleLazyObject(lambda: "text")], ids=["lazy", "proxy"])
def test_a_lazy_object_that_is_not_a_translation_is_refused(value):
    with pytest.raises(robin.ArgumentError, match=r"args\[0\] is of type \w+, which can't be stored"):
        robin.Robin("unix:///nowhere").push("job", [value])


def test_a_class_is_found_in_a_final_field_whose_annotation_is_text():
    @dataclass
    class Frozen:
        class Inner(enum.Enum):
            one = 1

        inner: "Final[Inner]"

    def job(value: Frozen): ...

    assert Frozen.Inner in KnownClasses.of(job).tags
