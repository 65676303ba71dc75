import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import robin
from robin.iterate import csv_rows, sequence

ROWS = [["name", "note"], ["Zoë", "two\nlines"], ["a,b", 'say "hi"'], ["last", ""]]
CLEAN = 'name,note\nZoë,"two\nlines"\n"a,b","say ""hi"""\nlast,\n'


def one_at_a_time(path, **options):
    """The rows, with the file opened anew from the last cursor for each."""
    rows, cursor = [], None
    while pair := next(pairs := csv_rows(path, cursor=cursor, **options), None):
        pairs.close()
        rows.append(pair[0])
        cursor = pair[1]
    return rows


def test_a_sequence_resumes_after_its_cursor():
    assert list(sequence("abc", cursor=None)) == [("a", 0), ("b", 1), ("c", 2)]
    assert [len(sequence(range(10**12), cursor=cursor)) for cursor in (0, 10**12 - 1, 10**13)] == [10**12 - 1, 0, 0]
    for items in ({1}, {1: 2}, iter([1])):
        with pytest.raises(robin.ConfigError, match="fixed order"):
            sequence(items, cursor=None)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode(), {}),
        (CLEAN.encode("utf-8-sig"), {}),
        (CLEAN.encode("utf-8-sig"), {"encoding": "UTF8"}),
        (CLEAN.rstrip().encode(), {}),
        (CLEAN.replace("e\n", "e\r\n").replace('"\n', '"\r\n').encode(), {}),
        (CLEAN.replace("e\n", "e\r").replace('"\n', '"\r').encode(), {}),
        (("\n" + CLEAN.replace('"\n', '"\n\n , \n') + ",\n\n").encode(), {}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (("\ufeff" + CLEAN).encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.replace(",", ";").replace("a;b", "a,b").encode(), {"delimiter": ";"}),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_rows(tmp_path, content, options):
    (path := tmp_path / "rows.csv").write_bytes(content)
    assert [row for row, _ in csv_rows(path, cursor=None, **options)] == one_at_a_time(path, **options) == ROWS
    assert one_at_a_time(path, header=True, **options) == [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def test_rows_of_other_lengths_are_as_a_dict_reader_gives_them(tmp_path):
    (path := tmp_path / "rows.csv").write_text(text := "1\n1,2,3\n")
    options = {"fieldnames": ["a", "b"], "restkey": "rest", "restval": "-"}
    assert one_at_a_time(path, **options) == list(csv.DictReader(io.StringIO(text), **options))


@given(st.lists(st.lists(st.text('aé日,"\r\n ', max_size=6), min_size=1, max_size=3), max_size=6))
def test_resuming_anywhere_loses_and_repeats_nothing(tmp_path, rows):
    with (path := tmp_path / "rows.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows(rows)
    assert one_at_a_time(path) == [row for row in rows if "".join(row).strip()]


def test_columns_with_no_name_keep_their_values(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,,\nx,y,z\n")
    assert one_at_a_time(path, header=True) == [{"a": "x", "2": "y", "3": "z"}]


def test_resuming_does_not_read_what_came_before(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes(b"row\n" * 10_000)
    cursor = list(csv_rows(path, cursor=None))[-2][1]
    path.write_bytes(b"\xff" * 39_996 + b"end\n")
    assert [row for row, _ in csv_rows(path, cursor=cursor)] == [["end"]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.encode("cp1252"), {}, "the encoding option"),
        (CLEAN.encode("utf-16"), {}, "the encoding option"),
        (b"a\0,\0b\0", {}, "the encoding option"),
        (b"a", {"encoding": "klingon"}, "encoding must be"),
        (b'a,"open\nb,c\n', {}, "Check its quotes"),
        (b"a,a\n1,2\n", {"header": True}, 'two columns named "a"'),
    ],
)
def test_a_file_that_cant_be_read_gets_a_message(tmp_path, content, options, message):
    (path := tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(robin.RobinError, match=message):
        list(csv_rows(path, cursor=None, **options))
