"""Pages of your own."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from werkzeug import Response
from werkzeug.exceptions import NotFound
from werkzeug.utils import send_from_directory

from robin.config import loading
from robin.errors import ConfigError
from robin.model.text import quoted, unknown
from robin.web.request import Request

F = TypeVar("F", bound=Callable[..., object])

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def _marking(kind: str, name: str) -> Callable[[F], F]:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ConfigError(f'An extension\'s {kind} needs a name in lower case, as in @Extension.{kind}("send").')

    def mark(method: F) -> F:
        vars(method)["robin_route"] = (kind, name)
        return method

    return mark


class Extension:
    """Subclass it, with a `slug`. `script` and `stylesheet` are files in the folder `assets`."""

    slug: str
    title: str = ""
    assets: str | os.PathLike[str] | None = None
    script: str | None = None
    stylesheet: str | None = None
    translations: str | os.PathLike[str] | None = None
    """A folder of YAML files such as `de.yml`, from English text to that language's."""

    def blocks(self, request: Request) -> Iterable[Mapping[str, Any]]:
        return ()

    @staticmethod
    def action(name: str) -> Callable[[F], F]:
        """Make a method `(request)` a change. What it returns is shown as a message."""
        return _marking("action", name)

    @staticmethod
    def data(name: str) -> Callable[[F], F]:
        """Make a method `(request)` a source of JSON for the script."""
        return _marking("data", name)


class Mounted:
    """An extension that has been checked."""

    def __init__(self, extension: Extension) -> None:
        if not (isinstance(extension, Extension) and _NAME.fullmatch(str(getattr(extension, "slug", "")))):
            raise ConfigError('An extension is a subclass of Extension, with a slug in lower case, such as "billing".')
        self.slug = extension.slug
        self._extension = extension
        self._folder = Path(extension.assets).absolute() if extension.assets else None
        for file in filter(None, (extension.script, extension.stylesheet)):
            if not (self._folder and (self._folder / file).is_file()):
                raise ConfigError(f"The extension {quoted(self.slug)} has no file {quoted(file)} in its assets folder.")
        members = (getattr(type(extension), name) for name in dir(type(extension)))
        self._routes = {each.robin_route: each for each in members if hasattr(each, "robin_route")}
        self._languages = _read_languages(Path(extension.translations)) if extension.translations else {}

    def described(self) -> dict[str, Any]:
        title = self._extension.title or self.slug.replace("_", " ").capitalize()
        titles = {locale: words[title] for locale, words in self._languages.items() if title in words}
        return {"slug": self.slug, "title": title, "titles": titles}

    def page(self, request: Request) -> dict[str, Any]:
        own = self._extension
        blocks = [_block(each) for each in own.blocks(self._translating(request))]
        return {"blocks": blocks, "script": own.script, "stylesheet": own.stylesheet, "words": dict(request._words)}

    def data(self, request: Request, name: str) -> object:
        return self._call("data", name, request)

    def act(self, request: Request, name: str) -> dict[str, str]:
        message = self._call("action", name, request)
        return {"message": "" if message is None else str(message)}

    def file(self, request: Request, path: str) -> Response:
        if (
            self._folder is None
            or any(part.startswith(".") for part in path.split("/"))
            or path.endswith((".py", ".pyc"))
        ):
            raise NotFound("There is no such file.")
        return send_from_directory(self._folder, path, request.environ)

    def _call(self, kind: str, name: str, request: Request) -> object:
        if (kind, name) not in self._routes:
            raise NotFound(f"The extension has no such {kind}.")
        return self._routes[kind, name](self._extension, self._translating(request))

    def _translating(self, request: Request) -> Request:
        locale = request.locale.lower()
        request._words = self._languages.get(locale) or self._languages.get(locale.partition("-")[0], {})
        return request


def _block(given: Mapping[str, Any]) -> dict[str, Any]:
    """Only text, and numbers that a browser can hold, which it shows in its own language."""
    match kind := given["type"]:
        case "heading" | "text":
            return {"type": kind, "text": str(given["text"])}
        case "stats":
            return {
                "type": kind,
                "items": [{"label": str(each["label"]), "value": _cell(each["value"])} for each in given["items"]],
            }
        case "table":
            rows = [["" if cell is None else str(cell) for cell in row] for row in given["rows"]]
            return {"type": kind, "columns": list(map(str, given["columns"])), "rows": rows}
        case "actions":
            names = ("label", "action", "confirm")
            return {
                "type": kind,
                "items": [{name: str(each.get(name) or "") for name in names} for each in given["items"]],
            }
    raise ConfigError(unknown("type of block", kind, ("heading", "text", "stats", "table", "actions")))


def _cell(value: object) -> object:
    return value if type(value) is int and abs(value) < 2**53 else str(value)


def _read_languages(folder: Path) -> dict[str, dict[str, str]]:
    if not folder.is_dir():
        raise ConfigError(f"There is no folder of translations at {quoted(folder)}.")
    languages = {}
    for file in sorted(each for each in folder.iterdir() if each.suffix.lower() in (".yml", ".yaml")):
        words = loading.read_file(file, plain_text=True) or {}
        if not (isinstance(words, dict) and all(isinstance(each, str) for each in words.values())):
            raise ConfigError(f"{file} must have a line for each text, such as `Late reports: Verspätete Berichte`.")
        languages[file.stem.lower().replace("_", "-")] = {text: each for text, each in words.items() if each}
    return languages
