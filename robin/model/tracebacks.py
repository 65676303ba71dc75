"""Formats an exception as Python does, but quickly when the same failure repeats.

Nearly all of Python's time goes into the frames: it checks each source file, and parses each line to place the carets.
A failure that repeats has the same frames, so their text is cached.
"""

import sys
import traceback
from types import CodeType, TracebackType
from typing import NamedTuple

from robin.model.text import shorten

_MAX_FRAMES = 50
_MAX_CACHED = 500
_MAX_PART = 10_000
_CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
_CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"
# For these, Python writes more than the class and the message: sub-exceptions, the source, or a suggested name.
_LEFT_TO_PYTHON: tuple[type[BaseException], ...] = (BaseExceptionGroup, SyntaxError)
if sys.version_info >= (3, 12):
    _LEFT_TO_PYTHON += (AttributeError, ImportError, NameError)


class _Frames(NamedTuple):
    text: str
    code: list[CodeType]  # kept alive, so that no other code can get the ids in the cache's key


_cache: dict[tuple[int, ...], _Frames] = {}


def format_traceback(error: BaseException, *, messages: bool = True) -> str:
    """Return the text that Python would print, with the last 50 frames of each exception in the chain.

    Without `messages`, each exception has only its frames and its class, which can hold none of a job's data.
    """
    text, seen, link = "", set(), ""
    each: BaseException | None = error
    while each is not None:
        if messages and (isinstance(each, _LEFT_TO_PYTHON) or hasattr(each, "__notes__")):
            return "".join(shorten(part, _MAX_PART) for part in traceback.format_exception(error, limit=-_MAX_FRAMES))
        text = f"{_format_frames(each.__traceback__)}{_last_line(each, messages)}{link}{text}"
        seen.add(id(each))
        if each.__cause__ is not None and id(each.__cause__) not in seen:
            each, link = each.__cause__, _CAUSE
        elif each.__context__ is not None and not each.__suppress_context__ and id(each.__context__) not in seen:
            each, link = each.__context__, _CONTEXT
        else:
            each = None
    return text


def _format_frames(first: TracebackType | None) -> str:
    if first is None:
        return ""
    code: list[CodeType] = []
    locations: list[int] = []
    entry: TracebackType | None = first
    while entry is not None:
        code += (entry.tb_frame.f_code,)
        locations += (id(code[-1]), entry.tb_lasti, entry.tb_lineno)
        entry = entry.tb_next
    key = tuple(locations[-3 * _MAX_FRAMES :])
    if (frames := _cache.get(key)) is None:
        if len(_cache) >= _MAX_CACHED:
            _cache.clear()
        text = "".join(shorten(part, _MAX_PART) for part in traceback.format_tb(first, limit=-_MAX_FRAMES))
        frames = _cache[key] = _Frames(f"Traceback (most recent call last):\n{text}", code[-_MAX_FRAMES:])
    return frames.text


def _last_line(error: BaseException, with_message: bool) -> str:
    kind = type(error)
    name = (
        kind.__qualname__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__qualname__}"
    )
    try:
        message = str(error) if with_message else ""
    except BaseException:
        message = "<exception str() failed>"
    return shorten(f"{name}: {message}" if message else name, _MAX_PART) + "\n"
