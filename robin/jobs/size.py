"""Finds out that a value is too large to store, without encoding it.

Encoding first is not safe. The encoder reserves several times a value's size, and crashes if it can't have that. And a
small value that holds the same list many times can be larger, as JSON, than any memory.
"""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass

_MAX_DEPTH = 255  # the encoder refuses anything deeper
_NUMBERS_AND_CONSTANTS = frozenset({int, float, bool, type(None)})


def is_larger_than(value: object, limit: int) -> bool:
    """Return whether the value's JSON would certainly be over `limit` bytes. It stops as soon as it knows."""
    return _least_size(value, limit, {}, 0) > limit


def _least_size(value: object, limit: int, known_sizes: dict[int, int], depth: int) -> int:
    """Return a size that the value's JSON has at least. `known_sizes` has the containers met so far, by their `id`."""
    if isinstance(value, str):
        return len(value) + 2
    if isinstance(value, range):
        return 2 * len(value[:limit]) + 1
    if id(value) in known_sizes:
        return known_sizes[id(value)]

    items: Iterable[object]
    if isinstance(value, dict):
        size, items = 4 * len(value), (part for pair in value.items() for part in pair)
    elif isinstance(value, list | tuple | set | frozenset):
        size, items = 2 * len(value), value
    elif is_dataclass(value):
        items = [getattr(value, each.name, None) for each in fields(value) if not each.name.startswith("_")]
        size = 2 * len(items)
    else:
        return 1

    known_sizes[id(value)] = 1  # for a value that contains itself
    size += 1
    for item in items if depth < _MAX_DEPTH else ():
        if size > limit:
            break
        if type(item) not in _NUMBERS_AND_CONSTANTS:  # one byte for each item has been counted already
            size += _least_size(item, limit, known_sizes, depth + 1) - 1
    known_sizes[id(value)] = size
    return size
