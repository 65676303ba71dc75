from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.features.cron.schedule import Schedule, zone_of


def runs(expression, zone, start, count):
    zone = zone_of(zone)[1]
    schedule, moment = Schedule(expression, zone), datetime.fromisoformat(start).replace(tzinfo=zone).timestamp()
    ticks = [moment := schedule.after(moment) for _ in range(count)]
    return [f"{datetime.fromtimestamp(tick, zone):%d %H:%M %z}" for tick in ticks]


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 1 * * *", "2026-11-01", ["01 01:30 -0400", "02 01:30 -0500"]),
        ("30 1 1 11 *", "2026-01-15", ["01 01:30 -0400", "01 01:30 -0400"]),
        ("30 2 * * *", "2026-03-08", ["08 03:00 -0400", "09 02:30 -0400"]),
        ("0,30 2,3 * * *", "2026-03-08", ["08 03:00 -0400", "08 03:30 -0400", "09 02:00 -0400"]),
        ("*/5 * * * *", "2026-11-01 01:50", ["01 01:55 -0400", "01 01:00 -0500", "01 01:05 -0500"]),
        ("*/5 * * * *", "2026-03-08 01:50", ["08 01:55 -0500", "08 03:00 -0400", "08 03:05 -0400"]),
        ("*/30 1 * * *", "2026-11-01 01:10", ["01 01:30 -0400", "01 01:00 -0500", "01 01:30 -0500"]),
        ("30 * * * *", "2026-03-08 01:00", ["08 01:30 -0500", "08 03:30 -0400"]),
        ("@Hourly", "2026-11-01 00:30", ["01 01:00 -0400", "01 01:00 -0500", "01 02:00 -0500"]),
        ("0 9-9 * * *", "2026-01-01", ["01 09:00 -0500", "02 09:00 -0500"]),
        ("0 9 * * mon-1,FRI-FRI", "2026-01-01", ["02 09:00 -0500", "05 09:00 -0500", "09 09:00 -0500"]),
        ("0 9 * * 0-7", "2026-01-01", ["01 09:00 -0500", "02 09:00 -0500"]),
        (" 0  9\tL * * ", "2026-02-01", ["28 09:00 -0500", "31 09:00 -0400"]),
        ("0 0 29 2 *", "2026-01-01", ["29 00:00 -0500"]),
        ("0 9 13 * FRI", "2026-01-08", ["09 09:00 -0500", "13 09:00 -0500"]),
        ("0 9 13 * &FRI", "2026-01-08", ["13 09:00 -0500", "13 09:00 -0400"]),
        ("@every 90m", "2026-11-01", ["01 00:30 -0400", "01 01:00 -0500", "01 02:30 -0500"]),
    ],
)
def test_runs_in_new_york(expression, start, expected):
    assert runs(expression, "America/New_York", start, len(expected)) == expected


def test_a_sixth_field_is_seconds():
    schedule = Schedule("* * * * * */20")
    assert [schedule.after(moment) for moment in (600, 619.9, 620)] == [620, 620, 640]


CHANGES = [
    ("America/New_York", "2026-03-08 07:00"),
    ("America/New_York", "2026-11-01 06:00"),
    ("Europe/Berlin", "2026-10-25 01:00"),
    ("Australia/Lord_Howe", "2026-04-04 15:00"),  # half an hour
    ("Australia/Lord_Howe", "2026-10-03 15:30"),
    ("America/Santiago", "2026-09-06 04:00"),  # at midnight
    ("America/Santiago", "2026-04-05 03:00"),
]


@given(
    change=st.sampled_from(CHANGES),
    minutes=st.sampled_from(["*/5", "*/20"]) | st.sets(st.sampled_from([0, 15, 30, 45]), min_size=1),
    hours=st.just("*") | st.sets(st.sampled_from([23, 0, 1, 2, 3]), min_size=1),
    start=st.integers(-9000, 9000),
)
def test_ticks_around_a_change_are_those_of_a_walk_through_every_minute(change, minutes, hours, start):
    zone, middle = ZoneInfo(change[0]), int(datetime.fromisoformat(change[1]).replace(tzinfo=UTC).timestamp())

    def matches(wall):
        on_minute = wall.minute % int(minutes[2:]) == 0 if isinstance(minutes, str) else wall.minute in minutes
        return on_minute and (hours == "*" or wall.hour in hours)

    expected, earlier = [], None
    for moment in range(middle - 14_400, middle + 14_400, 60):
        local = datetime.fromtimestamp(moment, zone)
        wall = local.replace(tzinfo=None)
        skipped = [earlier + timedelta(minutes=n) for n in range(1, (wall - (earlier or wall)) // timedelta(minutes=1))]
        by_rhythm = hours == "*" or isinstance(minutes, str)
        if (matches(wall) and (by_rhythm or not local.fold)) or (hours != "*" and any(map(matches, skipped))):
            expected.append(moment)
        earlier = wall
    fields = [each if isinstance(each, str) else ",".join(map(str, each)) for each in (minutes, hours)]
    schedule, moment, found = Schedule(" ".join(fields) + " * * *", zone), middle + start, []
    while (moment := schedule.after(moment)) < middle + 14_400:
        found.append(moment)
    assert found == [each for each in expected if each > middle + start]
    passed = [each for each in expected if each <= middle + start]
    assert schedule.latest(middle - 14_401, middle + start) == (passed[-1] if passed else None)


@pytest.mark.parametrize(
    ("given_", "name"),
    [
        (None, "UTC"),
        ("utc", "UTC"),
        ("z", "UTC"),
        (UTC, "UTC"),
        (" europe/paris ", "Europe/Paris"),
        (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"),
        ("+0530", "+05:30"),
        ("-3", "-03:00"),
        (timezone(timedelta(hours=-3, minutes=-30)), "-03:30"),
    ],
)
def test_a_time_zone_has_one_name(given_, name):
    assert zone_of(given_)[0] == name


@pytest.mark.parametrize(("offset", "hours"), [("+05:30", 3.5), ("-05:30", 14.5)])
def test_a_fixed_offset_is_east_of_greenwich_when_it_is_positive(offset, hours):
    assert Schedule("0 9 * * *", zone_of(offset)[1]).after(0) == hours * 3600


@pytest.mark.parametrize(
    ("zone", "ending"),
    [
        ("LocalTime", 'may differ between hosts. Name one, such as "Europe/Paris".'),
        ("posixrules", 'may differ between hosts. Name one, such as "Europe/Paris".'),
        ("Asia/Tokio", 'is not one such as "Europe/Paris", "UTC" or "+05:30". Did you mean "Asia/Tokyo"?'),
        ("Asia/Nowhere", 'is not one such as "Europe/Paris", "UTC" or "+05:30".'),
        ("Polland", 'is not one such as "Europe/Paris", "UTC" or "+05:30".'),
    ],
)
def test_the_refusal_of_a_zone_gives_advice(zone, ending):
    with pytest.raises(robin.ConfigError) as refusal:
        zone_of(zone)
    assert str(refusal.value) == f'The time zone "{zone}" {ending}'


@pytest.mark.parametrize("zone", ["Mars/Base", "", "UTC+2", "+25:00", "../etc/passwd", "Europe", 2, "a\0b"])
def test_a_wrong_time_zone_is_refused(zone):
    with pytest.raises(robin.ConfigError, match="is not one such as"):
        zone_of(zone)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("0 0 30 2 *", "never comes"),
        ("0 0 31 4,6 *", "never comes"),
        ("0 0 15W * MON", "an entry of its own"),
        ("0 0 * * 1#1,5", "an entry of its own"),
        ("R 9 * * *", "random minute"),
        ("0 24 * * *", '"24" for its hour'),
        ("0 9 * * monday", '"monday" for its day of the week'),
        ("*/0 * * * *", "for its minute"),
        ("1,,2 * * * *", "for its minute"),
        ("*/90 * * * *", "starts again after 60"),
        ("0 9 * *", "has 4 fields"),
        ("0 9 * * * 0 2030", "has 7 fields"),
        ("@reboot", "is not one of @hourly"),
        ("", "some text"),
        (5, "printable text"),
        ("0 " * 300, "500 characters"),
    ],
)
def test_a_wrong_expression_is_refused_with_its_fault(expression, message):
    with pytest.raises(robin.ConfigError, match=message):
        Schedule(expression)


@given(st.lists(st.text("0123456789*/-,#LWRH?monFRI²", min_size=1, max_size=5) | st.just("*"), min_size=5, max_size=6))
def test_any_text_is_a_schedule_or_a_clear_error(fields):
    try:
        schedule = Schedule(" ".join(fields))
    except robin.ConfigError:
        return
    assert schedule.after(1_800_000_000) > 1_800_000_000


@pytest.mark.parametrize(
    ("text", "gap"), [("@every 7s", 7), ("@EVERY 2 m", 120), ("@every 1h", 3600), ("@every 2d", 172_800)]
)
def test_an_interval_fires_at_each_multiple_and_only_the_last_missed_is_caught_up(text, gap):
    schedule = Schedule(text)
    assert [schedule.after(moment) for moment in (gap - 0.5, gap, gap + 1)] == [gap, 2 * gap, 2 * gap]
    untils = (gap - 0.5, gap, 2 * gap - 1, 2 * gap, 9 * gap + 0.5)
    assert [schedule.latest(0, until) for until in untils] == [None, gap, gap, 2 * gap, 9 * gap]


@pytest.mark.parametrize("text", ["@every 0s", "@every 5", "@every 1.5h", "@every"])
def test_a_wrong_interval_is_refused(text):
    with pytest.raises(robin.ConfigError, match=r'" must give a whole number of s, m, h or d, as in @every 90s\.$'):
        Schedule(text)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("r(0-9) 9 * * *", 'The cron expression "r(0-9) 9 * * *" has a random minute, on which'),
        ("0 0 30 2 *", 'The cron expression "0 0 30 2 *" names a day that never comes.'),
        (5, "A cron expression must be"),
    ],
)
def test_a_refusal_quotes_the_expression(expression, message):
    with pytest.raises(robin.ConfigError) as refusal:
        Schedule(expression)
    assert str(refusal.value).startswith(message)


@pytest.mark.parametrize(("days", "second"), [("Sun-7", "05"), ("7-7", "11"), ("0-0", "11")])
def test_only_sunday_round_to_sunday_is_every_day(days, second):
    assert runs(f"0 9 * * {days}", "UTC", "2026-01-04", 2) == ["04 09:00 +0000", f"{second} 09:00 +0000"]


def test_a_step_may_be_as_long_as_its_field():
    assert Schedule("*/60 * * * *").after(0) == 3600


def test_a_time_of_day_does_not_fire_again_when_it_is_asked_for_during_the_repeated_hour():
    zone = ZoneInfo("America/New_York")
    tick = Schedule("30 1 * * *", zone).after(datetime(2026, 11, 1, 1, 10, fold=1, tzinfo=zone).timestamp())
    assert datetime.fromtimestamp(tick, zone) == datetime(2026, 11, 2, 1, 30, tzinfo=zone)


@pytest.mark.parametrize(
    ("expression", "for_both"),
    [("0 9 */2 * MON", "0 9 */2 * &MON"), ("0 9 1-7 * */2 30", "0 9 1-7 * &*/2 30")],
)
def test_days_that_debians_cron_would_read_differently_get_a_warning(expression, for_both):
    warning = Schedule(expression).warning()
    assert warning.startswith(f'"{expression}" fires when either')
    assert f'write "{for_both}".' in warning


@pytest.mark.parametrize("expression", ["@every 5s", "0 9 */2 * &MON", "0 9 */2 * *", "0 9 * * MON", "* * 13 * FRI"])
def test_other_days_get_no_warning(expression):
    assert Schedule(expression).warning() is None
