"""Assembles each Lua script's source from its files. `Store` runs them.

A line `--@include name` asks for the file `include/name.lua`. Each included file appears once, whole, before the
files that include it. Lua creates every function of a script anew on each run, so the includes are small, and the
busiest scripts include only what they call.

For the same reason, a feature's `hooks.lua` may have a line `--@module name`. That include, with those of the feature's
that it needs, becomes a function `name()`. Its first call runs that code, and every call gives what the code returns.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

from robin.store.keys import Keys
from robin.store.redis.connection import Command, pack_command

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

T = TypeVar("T")
Argument: TypeAlias = str | bytes | int | float

MAX_ARGUMENTS = 3990
"""The most that a script is sent one by one. ElastiCache Serverless refuses a request with more than 3,999 in all."""

_PACKED = "+packed"  # ends the name of a script's variant that first unpacks its last argument
_HOOKS = "hooks"
# The scripts build their keys' names. Dragonfly allows that only with this first line, which is a comment to Redis.
_DRAGONFLY_FLAGS = "--!df flags=allow-undeclared-keys"
_KEY = re.compile(r"(?<![\w.])key\.(\w+)")
_INCLUDE = re.compile(r"^--@include (\w+)$", re.MULTILINE)
_MODULE = re.compile(r"^--@module (\w+)$", re.MULTILINE)
_OPERATION_PREFIX = re.compile(r"^operations\['(\w+)\.", re.MULTILINE)
# The field of a hook that may run when a job is rescheduled. A test checks that this finds all that Lua registers.
_RESCHEDULE_HOOK = re.compile(r"add_hook\((?:'\w+_reschedule'|\w+), '(\w+)'")
# How an error refers to a line: Redis's form, fakeredis's, and Lua's own for a block that was never closed.
_LINE_NUMBER = re.compile(r'(?:@?user_script: ?|\[string "<python>"\]:|(?<= at )line )(\d+)')


def with_excess_packed(script: str, args: Sequence[Argument]) -> tuple[str, list[Argument]]:
    """Turn a call with over `MAX_ARGUMENTS` into one with that many, which has the same effect and is as atomic."""
    kept = MAX_ARGUMENTS - 1
    return script + _PACKED, [*args[:kept], pack_command(tuple(args[kept:]))]


def escaped(name: bytes) -> str:
    """A key's name, for a Lua string. Every byte is written as an escape, so that a prefix can't be read as code."""
    return "".join(f"\\{byte}" for byte in name)


class LuaFile(NamedTuple):
    path: str
    text: str


class LuaFolder:
    """A package's `lua/` folder: its scripts, its `include/` folder, and its `hooks.lua` if it has one.

    `keys` has the package's Redis keys: a member's name is the one that Lua uses, as in `key.name`, and its value is
    what is stored, after the internal prefix.

    Create it at import. It reads the files at once, because a deploy may replace them under a running process.
    """

    def __init__(self, package: str, keys: type[StrEnum] | None = None) -> None:
        folder, path = _folder_of(package) / "lua", f"{package.replace('.', '/')}/lua"
        self.keys: Mapping[str, StrEnum] = dict(keys.__members__) if keys else {}
        self.scripts = _read_files(folder, path)
        self.includes = _read_files(folder / "include", f"{path}/include")
        self.hooks = self.scripts.pop(_HOOKS, None)


def _folder_of(package: str) -> "Traversable":
    """`importlib.resources` is slow to import, and only a package that is inside an archive needs it."""
    if (folder := Path(next(iter(import_module(package).__path__)))).is_dir():
        return folder
    from importlib import resources

    return resources.files(package)


def _read_files(folder: "Traversable", path: str) -> dict[str, LuaFile]:
    files = [file for file in folder.iterdir() if file.name.endswith(".lua")] if folder.is_dir() else []
    return {file.name.removesuffix(".lua"): LuaFile(f"{path}/{file.name}", file.read_text("utf-8")) for file in files}


CORE = LuaFolder("robin")


class SourceLine(NamedTuple):
    path: str
    number: int
    code: str


class _Excerpt(NamedTuple):
    """Some lines of one file. They are kept as one string, since an object for each takes four times the memory."""

    path: str
    numbers: Sequence[int]
    code: str


class Script:
    """An assembled script, which knows where each of its lines came from."""

    def __init__(self, excerpts: Sequence[_Excerpt]) -> None:
        self.excerpts = excerpts

    @property
    def source(self) -> str:
        return "\n".join(excerpt.code for excerpt in self.excerpts if excerpt.numbers)

    @cached_property
    def lines(self) -> Sequence[SourceLine]:
        return [
            SourceLine(path, number, line)
            for path, numbers, code in self.excerpts
            for number, line in zip(numbers, code.split("\n"), strict=False)
        ]

    def replaced(self, old: str, new: str) -> "Script":
        return Script([each._replace(code=each.code.replace(old, new)) for each in self.excerpts])

    def with_file_names(self, error: str) -> str:
        """Replace the assembled script's line numbers in an error message with `file:line`."""

        def locate(found: re.Match[str]) -> str:
            line = self.lines[min(int(found[1]), len(self.lines)) - 1]
            return f"{line.path}:{line.number}"

        return _LINE_NUMBER.sub(locate, error)


class Scripts:
    """The core's and the features' scripts, for one set of keys. Each is assembled when it is first used.

    `replaced_includes` gives other code for some includes, which is how tests replace `clock`.
    """

    def __init__(
        self, keys: Keys, lua_folders: Sequence[LuaFolder], replaced_includes: Mapping[str, str] | None = None
    ) -> None:
        folders = (CORE, *lua_folders)
        feature_keys = [{name: keys.of(key) for name, key in folder.keys.items()} for folder in folders]
        self._keys = keys
        self._key_names: dict[str, bytes] = _merge("key", [keys._asdict(), *feature_keys])
        self._files = _merge("script", [folder.scripts for folder in folders])
        self._includes = _merge("include", [folder.includes for folder in folders])
        self._includes |= {name: LuaFile(f"<{name}>", text) for name, text in (replaced_includes or {}).items()}
        self._hooks = [folder.hooks for folder in folders if folder.hooks]
        # Most includes are in many scripts, and are reached through several others.
        self._code_of, self._includes_of = cache(self._read_code), cache(self._find_includes)
        self.assembled: Mapping[str, Script] = LazyDict(self._assemble)
        self.evalsha: Mapping[str, Command] = LazyDict(self._evalsha)
        """For each script, the command that runs it, without its arguments."""

    def assemble_all(self) -> None:
        """Assemble every script now, so that the processes that are forked from this one need not."""
        for name in self._files:
            self.evalsha[name]

    @cached_property
    def reschedule_labels(self) -> set[bytes]:
        """A job that has none of these texts needs no hook when it is rescheduled. See `lua/include/hooks.lua`."""
        return {f'{field}":'.encode() for file in self._hooks for field in _RESCHEDULE_HOOK.findall(file.text)}

    def _evalsha(self, name: str) -> Command:
        digest = hashlib.sha1(self.assembled[name].source.encode(), usedforsecurity=False).hexdigest()
        # The one declared key tells a proxy where to send the script. That key never exists, so a Cluster refuses
        # every script while the slot is moving. Otherwise a script could find keys missing after its first write.
        return b"EVALSHA", digest.encode(), b"1", self._keys.placeholder

    def _assemble(self, name: str) -> Script:
        script = self._files[name.removesuffix(_PACKED)]
        shared = dict(self._includes_of(script))
        if name.endswith(_PACKED):
            shared = {"packed_arguments": self._includes["packed_arguments"], **shared}
        features: list[_Excerpt] = []
        for hooks in self._hooks if _HOOKS in shared else ():
            features += self._feature_code(hooks, shared)
        body = [self._code_of(script)]
        if _HOOKS in shared:  # wrapped here, so that no script can forget to report an error that it has contained
            body.insert(0, _Excerpt(script.path, [1], "return with_first_error((function()"))
            body.append(_Excerpt(script.path, [script.text.count("\n")], "end)())"))
        included = map(self._code_of, shared.values())
        return Script([_Excerpt(script.path, [1], _DRAGONFLY_FLAGS), *included, *features, *body])

    def _feature_code(self, hooks: LuaFile, shared: dict[str, LuaFile]) -> list[_Excerpt]:
        """A feature's hooks, as a function that `lua/include/hooks.lua` calls on demand.

        The feature's own includes are inside that function. The core's that it needs are added to `shared`.
        """

        def generated(code: str) -> _Excerpt:
            return _Excerpt(hooks.path, [1], code)

        def own_code(needed: Mapping[str, LuaFile], outer: Mapping[str, LuaFile]) -> list[_Excerpt]:
            shared.update({include: file for include, file in needed.items() if include in CORE.includes})
            files = [file for include, file in needed.items() if include not in shared and include not in outer]
            return list(map(self._code_of, files))

        needed = self._includes_of(hooks)
        lines = [generated("features[#features + 1] = function()"), *own_code(needed, {})]
        for name in _MODULE.findall(hooks.text):
            module = self._includes[name]
            code = own_code({**self._includes_of(module), name: module}, needed)
            lines += [generated(f"local {name} = once(function()"), *code, generated("end)")]
        lines += [self._code_of(hooks), _Excerpt(hooks.path, [hooks.text.count("\n")], "end")]
        prefixes = sorted(set(_OPERATION_PREFIX.findall(hooks.text)))
        return lines + [generated(f"feature_by_prefix.{prefix} = #features") for prefix in prefixes]

    def _find_includes(self, file: LuaFile) -> Mapping[str, LuaFile]:
        """All that a file includes, directly or not, by name. Each comes after those that it includes itself."""
        found: dict[str, LuaFile] = {}
        for name in _INCLUDE.findall(file.text):
            if name not in self._includes:
                raise LookupError(f"{file.path} includes {name!r}, which does not exist.")
            if name not in found:
                found |= self._includes_of(self._includes[name])
                found[name] = self._includes[name]
        return found

    def _read_code(self, file: LuaFile) -> _Excerpt:
        """The file's lines, without blank lines and comment lines, and with each `key.name` replaced by a string."""

        def as_string(found: re.Match[str]) -> str:
            if found[1] not in self._key_names:
                raise LookupError(f"{file.path} uses {found[0]}, which does not exist.")
            return f"'{escaped(self._key_names[found[1]])}'"

        lines = {
            number: line
            for number, line in enumerate(file.text.split("\n"), 1)
            if line.strip() and not line.lstrip().startswith("--")
        }
        return _Excerpt(file.path, tuple(lines), _KEY.sub(as_string, "\n".join(lines.values())))


class LazyDict(dict[str, T]):
    """Computes each value on first use. Later lookups call no Python function, which matters to a push."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, name: str) -> T:
        return self.setdefault(name, self._compute(name))


def _merge(kind: str, mappings: Iterable[Mapping[str, T]]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for mapping in mappings:
        if duplicates := merged.keys() & mapping.keys():
            raise ValueError(f"Two Lua folders define the {kind} {min(duplicates)!r}.")
        merged |= mapping
    return merged
