"""Validates the setting `statsd`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from robin.errors import ConfigError
from robin.model import validators
from robin.model.text import unknown_name_message
from robin.model.validators import Check


def _tags(name: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping) or len(value) > 20:
        validators.refuse(name, "a mapping of 20 at most, such as {env: production}", value)
    return {str(tag): str(tag_value) for tag, tag_value in value.items()}


_OPTIONS: dict[str, tuple[Check, object]] = {
    "host": (validators.label, "127.0.0.1"),
    "port": (validators.integer(1, 65_535), 8125),
    "prefix": (lambda name, value: value and validators.word(name, value), "robin"),
    "tags": (_tags, {}),
    "dogstatsd": (validators.flag, False),
    "distributions": (validators.flag, False),
}
"""The validator and the default of each option."""


def check(name: str, value: object) -> Mapping[str, Any]:
    """Validate the StatsD options, and fill in the defaults of those that are missing."""
    if not isinstance(value, Mapping):
        validators.refuse(name, "a mapping, such as {host: 127.0.0.1, dogstatsd: true}", value)
    for option in value.keys() - _OPTIONS.keys():
        raise ConfigError(unknown_name_message(f"option of {name}", option, _OPTIONS))
    options = {
        option: validate(f"{name}'s {option}", value.get(option, default))
        for option, (validate, default) in _OPTIONS.items()
    }
    if (options["tags"] or options["distributions"]) and not options["dogstatsd"]:
        raise ConfigError(f"Plain StatsD has no tags or distributions. Give {name} dogstatsd=True, or leave them out.")
    return MappingProxyType(options)
