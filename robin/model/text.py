"""Text that is safe to store and to show."""

import difflib
import re
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LOGIN = re.compile(r"(?<=://)[^\s:/'\"]{0,200}:\S{0,500}(?=@)|(?<=[?&]password=)[^\s&'\"]+")


def printable(text: str) -> str:
    """Spell out line breaks and control characters, so that text can't forge a line or drive a terminal.

    This also hides the password in any URL, since a traceback may quote the line that holds Redis's.
    """
    text = without_passwords(text)
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def without_passwords(text: str) -> str:
    return _LOGIN.sub("***", text) if "://" in text else text


def shorten(text: str, limit: int) -> str:
    """Cut `text` to `limit` characters, and spell out the lone surrogates that UTF-8 can't carry."""
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def quoted(text: object) -> str:
    """A name as messages show it."""
    return f'"{printable(shorten(str(text), 200))}"'


def class_name(kind: type) -> str:
    """A class's dotted name, as code would write it."""
    module = "robin" if kind.__module__ == "robin.errors" else kind.__module__
    return kind.__qualname__ if module == "builtins" else f"{module}.{kind.__qualname__}"


def message_of(error: BaseException, limit: int = 10_000) -> str:
    """An exception's message, whatever its `__str__` does."""
    try:
        return without_passwords(shorten(str(error), limit))
    except BaseException as broken:
        return f"(its __str__ raised {type(broken).__name__})"


def nearest(name: str, known: Iterable[str], cutoff: float = 0.5) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    matches = difflib.get_close_matches(name.lower()[:200], list(known), 1, cutoff)
    return matches[0] if matches else None


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that isn't one of `known`."""
    names = sorted(known)
    match = nearest(str(name), names)
    advice = f'Did you mean "{match}"?' if match else f"Choose from: {', '.join(names)}."
    return f"Unknown {kind} {quoted(name)}. {advice}"
