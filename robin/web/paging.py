"""Pages of a collection that is read by position, at a cost that does not grow with its size."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

SIZE = 25
MAX_SEARCHED = 50_000
_SLICE = 500


def page(
    window: Callable[[int, int], Sequence[T]],
    total: int,
    offset: int,
    shape: Callable[[T], dict[str, Any]],
    keep: Callable[[T], object] | None = None,
    most_searched: int = MAX_SEARCHED,
) -> dict[str, Any]:
    """Each row has its `offset`. A search may stop short, and `next` is then where to go on."""
    rows: list[dict[str, Any]] = []
    at, end, count = offset, min(total, offset + most_searched), SIZE
    while at < end and len(rows) < SIZE:
        if not (items := window(at, min(count, end - at))):
            at = total
        for item in items:
            if len(rows) < SIZE:
                rows += [{**shape(item), "offset": at}] if keep is None or keep(item) else []
                at += 1
        count = min(4 * count, _SLICE)
    return {"rows": rows, "total": total, "offset": offset, "next": at if at < total else None}


def of_list(items: Sequence[T], offset: int, shape: Callable[[T], dict[str, Any]]) -> dict[str, Any]:
    return page(lambda start, count: items[start : start + count], len(items), offset, shape)


def holds(text: str, *fields: object) -> bool:
    """Whether a search finds `text` in any of the fields."""
    return any(text.strip().casefold() in str(each).casefold() for each in fields)
