"""Puts the Lua scripts together from their includes, and runs them."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, TypeAlias

import hiredis

from robin.store.keys import Keys
from robin.store.redis.connection import Command, Connection

Invocation: TypeAlias = tuple[str, Sequence[str | bytes | int | float]]
"""A script's name and its arguments."""

_KEY = re.compile(r"\bkey\.(\w+)")
_COMMENT = re.compile(r"^ *-- .*\n", re.MULTILINE)
_FUNCTION = re.compile(r"^((?:local )?function ([\w.]+)\(.*\n(?:.*\n)*?end\n)", re.MULTILINE)
_NAME = re.compile(r"\w+(?:\.\w+)*")
_INCLUDE = re.compile(r"^--@include (\w+)$", re.MULTILINE)


def _read(folder: str) -> dict[str, str]:
    files = resources.files("robin").joinpath(folder).iterdir()
    return {file.name.removesuffix(".lua"): file.read_text("utf-8") for file in files if file.name.endswith(".lua")}


def _without_unused(code: str) -> str:
    """Drop the functions that nothing calls. Lua would make each anew on every run, which shows in a push's cost."""
    between = (parts := _FUNCTION.split(code))[::3]
    bodies, used, todo = dict(zip(parts[2::3], parts[1::3], strict=True)), set[str](), ["".join(between)]
    while todo:
        found = (bodies.keys() & _NAME.findall(todo.pop())) - used
        used |= found
        todo += [bodies[name] for name in found]
    kept = [body if name in used else "" for name, body in bodies.items()]
    return "".join(text + body for text, body in zip(between, [*kept, ""], strict=True))


# Read at import: a deploy may replace the files under a process that is still running.
_SCRIPTS = _read("lua")
_INCLUDES = _read("lua/include")


class Scripts:
    """The scripts for one set of keys. `includes` replaces some by name, as tests do with `now`."""

    def __init__(self, keys: Keys, includes: Mapping[str, str] | None = None) -> None:
        self._keys = keys
        self._includes = {**_INCLUDES, **(includes or {})}
        self._heads: dict[str, Command] = {}

    def source(self, name: str) -> str:
        seen = set()

        def expand(found: re.Match[str]) -> str:
            if found[1] in seen:
                return ""
            seen.add(found[1])
            return _INCLUDE.sub(expand, self._includes[found[1]])

        code = _without_unused(_COMMENT.sub("", _INCLUDE.sub(expand, _SCRIPTS[name])))
        return _KEY.sub(lambda found: self._keys.as_lua(found[1]), code)

    def run(self, connection: Connection, name: str, arguments: Sequence[str | bytes | int | float] = ()) -> Any:
        reply = connection.send(hiredis.pack_command((*self._head(name), *arguments)), 1)[0]  # type: ignore[arg-type]
        return self._finish(connection, name, arguments, reply) if type(reply) is hiredis.ReplyError else reply

    def run_all(self, connection: Connection, invocations: Sequence[Invocation]) -> list[Any]:
        """Run several scripts in one round trip."""
        replies = connection.pipeline([(*self._head(name), *arguments) for name, arguments in invocations])
        return [
            self._finish(connection, *invocation, reply) for invocation, reply in zip(invocations, replies, strict=True)
        ]

    def _head(self, name: str) -> Command:
        if (head := self._heads.get(name)) is None:
            digest = hashlib.sha1(self.source(name).encode(), usedforsecurity=False).hexdigest()
            # The one declared key tells a proxy where to send the script. It never exists, so a Cluster refuses every
            # script while the slot is moving, when one could find half of its keys gone after its first write.
            head = self._heads[name] = (b"EVALSHA", digest.encode(), b"1", self._keys.nothing)
        return head

    def _finish(
        self, connection: Connection, name: str, arguments: Sequence[str | bytes | int | float], reply: Any
    ) -> Any:
        if type(reply) is hiredis.ReplyError and str(reply).startswith("NOSCRIPT"):
            return connection.call("EVAL", self.source(name), 1, self._keys.nothing, *arguments)
        return connection.checked(reply)
