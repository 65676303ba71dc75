"""Settings from outside the code: flags, then the environment, then the config file."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from robin.config.settings import SETTINGS, check_setting
from robin.errors import ConfigError
from robin.model import validators
from robin.model.text import nearest, quoted

_DEFAULT_FILES = ("config/robin.yml", "config/robin.yaml", "pyproject.toml")
_MAX_FILE_BYTES = 2**20
_TABLES = frozenset({"job_defaults", "capsules", "shards", "ssl_params", "statsd"})
_NOT_SECTIONS = frozenset({"redis", "swarm", "robin", "server", "settings", "logging", "health", "jobs"})
_VARIABLES = {f"ROBIN_{name.upper()}": name for name in (SETTINGS - {"url"}) | {"app"}}


@dataclass(frozen=True, slots=True)
class ExternalSettings:
    """What a process was told from outside its code."""

    settings: Mapping[str, Any] = field(repr=False)
    url: str | None = field(repr=False)  # apart from the rest, since a URL in code beats it
    app: str | None
    server: bool
    warnings: tuple[str, ...]


_launch: ContextVar[ExternalSettings | None] = ContextVar("robin.launch", default=None)


def current() -> ExternalSettings:
    """What applies to an app that is being made now."""
    return _launch.get() or gather()


@contextmanager
def applied(outside: ExternalSettings) -> Iterator[None]:
    """Have `outside` apply to the apps that are made in this block."""
    token = _launch.set(outside)
    try:
        yield
    finally:
        _launch.reset(token)


def gather(
    flags: Mapping[str, Any] | None = None,
    file: str | None = None,
    *,
    server: bool = False,
    app_from_file: bool = False,
) -> ExternalSettings:
    """Read the environment and the config file, and lay `flags` over them."""
    given = {**_from_environment(server), **(flags or {})}
    if app_from_file:
        given.pop("app", None)
    warnings = _misspelt_variables()
    named = file or os.environ.get("ROBIN_CONFIG")
    path = Path(named) if named else next(filter(Path.is_file, map(Path, _DEFAULT_FILES)), None)
    settings = {**(_from_file(path, given.get("environment"), warnings) if path else {}), **given}
    url, app = settings.pop("url", None), settings.pop("app", None)
    return ExternalSettings(settings, url, app, server, tuple(warnings))


def _from_environment(server: bool) -> dict[str, Any]:
    # QUEUE and QUEUES are common names, so only a server takes them to be meant for it.
    variables = {"QUEUE": "queues", "QUEUES": "queues", **_VARIABLES} if server else _VARIABLES
    found = {}
    for variable, name in variables.items():
        if text := os.environ.get(variable, "").strip():
            found[name] = _check(name, _yaml(text, variable) if name in _TABLES else text, variable)
    if url := os.environ.get("ROBIN_REDIS_URL") or _provided_url() or os.environ.get("REDIS_URL"):
        found["url"] = url
    return found


def _provided_url() -> str | None:
    variable = os.environ.get("REDIS_PROVIDER")
    if variable and not variable.isidentifier():
        raise ConfigError("REDIS_PROVIDER must name the variable that holds the URL. Put a URL in ROBIN_REDIS_URL.")
    if variable and not os.environ.get(variable):
        raise ConfigError(f"REDIS_PROVIDER names the variable {quoted(variable)}, which is not set.")
    return os.environ[variable] if variable else None


def _misspelt_variables() -> list[str]:
    """Other programs set ROBIN_ variables too (Kubernetes does for a service), so these only earn a warning."""
    known = [name.lower() for name in (*_VARIABLES, "ROBIN_REDIS_URL", "ROBIN_CONFIG")]
    strangers = [name for name in os.environ if name.startswith("ROBIN_") and name.lower() not in known]
    return [
        f"The variable {quoted(name)} is not a setting. Did you mean {match.upper()}?"
        for name in strangers
        if (match := nearest(name, known, 0.88))
    ]


def _from_file(path: Path, environment: str | None, warnings: list[str]) -> dict[str, Any]:
    table = read_file(path)
    sections: dict[str, dict[str, Any]] = {}
    try:
        table = _tidy(table)
        for key in [key for key in table if _is_section(key, table[key])]:
            sections[key] = _settings(_tidy(table.pop(key)))
        common = _settings(table)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    wanted = _tidy_key(environment or common.get("environment", "development"))
    for name in _NOT_SECTIONS & sections.keys() - {wanted}:
        raise ConfigError(f"{path}: {quoted(name)} would be an environment's section. Move its settings up a level.")
    alike = [name for name in sections if name.startswith(wanted) or wanted.startswith(name)]
    if wanted not in sections and (match := nearest(wanted, sections, 0.8) or next(iter(alike), None)):
        warnings.append(f"{path} has no section for the environment {quoted(wanted)}. Did you mean {quoted(match)}?")
    return {**common, **sections.get(wanted, {})}


def _is_section(key: str, value: object) -> bool:
    return isinstance(value, dict | None) and key != "app" and not nearest(key, SETTINGS, 0.8)


def _settings(table: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _check(name, _tidy_setting(name, value), name) for name, value in table.items()}


def _tidy_setting(name: str, value: object) -> object:
    if name in ("capsules", "shards") and isinstance(value, dict):  # their names stay as they are
        return {
            each: settings if isinstance(settings, str) and name == "shards" else _tidy(settings)
            for each, settings in value.items()
        }
    return _tidy(value) if name in _TABLES else value


def _check(name: str, value: object, shown_as: str) -> Any:
    return validators.label(shown_as, value) if name == "app" else check_setting(name, value, shown_as)


def _tidy_key(key: object) -> str:
    return str(key).strip().lstrip(":").lower().replace("-", "_")


def _tidy(table: object) -> dict[str, Any]:
    if not isinstance(table, dict | None):
        raise ConfigError(f"Expected names with values, such as `concurrency: 10`, but found a {type(table).__name__}.")
    tidied = {}
    for key, value in (table or {}).items():
        if (name := _tidy_key(key)) in tidied:
            raise ConfigError(f"{quoted(name)} is set twice; keep one.")
        tidied[name] = value
    return tidied


def read_file(path: Path, *, plain_text: bool = False) -> object:
    """With `plain_text`, every YAML value is a string, so that "No" stays a word."""
    if path.suffix.lower() not in (".yml", ".yaml", ".toml"):
        raise ConfigError(f"The config file {quoted(path)} must end in .yml, .yaml or .toml.")
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ConfigError(f"{path} is over 1 MiB, the limit for a config file.")
        text = content.decode("utf-8-sig")
        if path.suffix.lower() != ".toml":
            return _yaml(text, str(path), plain_text=plain_text)
        table = tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"Can't read the config file {quoted(path)}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply to read.") from None
    if not isinstance(tools := table.get("tool", {}), dict):
        return table
    if "robin" in tools or path.name == "pyproject.toml":
        return tools.get("robin")
    return {name: value for name, value in table.items() if name != "tool"}


def _yaml(text: str, source: str, *, plain_text: bool = False) -> object:
    import yaml  # costs 20 ms, which an app with no YAML file need not pay

    class Loader(yaml.SafeLoader):
        def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
            node = super().compose_mapping_node(anchor)
            seen = set()
            for key, _ in node.value:
                if (name := str(key.value)) in seen:
                    line = key.start_mark.line + 1
                    raise ConfigError(f"{source}, line {line}: {quoted(name)} is set twice; keep one.")
                seen.add(name)
            return node

    if plain_text:
        Loader.yaml_implicit_resolvers = {}
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{source}{where} is not valid YAML: {error.problem}.") from None
    except ConfigError:
        raise
    except ValueError as error:
        raise ConfigError(f"{source} has a date or number that is not one: {error}. Put it in quotes.") from None
    except yaml.YAMLError:
        raise ConfigError(f"{source} holds control characters. Save it as UTF-8 text.") from None
