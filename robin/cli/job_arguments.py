"""For the commands that are given a job and its arguments."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click

from robin.app import Robin, internals
from robin.cli.loading import load_app, load_client, read_settings
from robin.integrations.app_discovery import has_app
from robin.jobs.typed.reader import read_written
from robin.model.text import quoted, shorten

typed_option = click.option(
    "--typed", is_flag=True, help='Read an object such as {"$uuid": "..."} as the value that it stands for.'
)


def parse_arguments(names: Sequence[str], values: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    """Return the args and kwargs in `values`. `names` are the command's own arguments, which come before them."""
    args, kwargs = [], {}
    for text in (*names, *values):
        if text.startswith("--"):
            raise click.NoSuchOption(text)
    for text in values:
        keyword, equals, value = text.partition("=")
        if equals and keyword.isidentifier():
            kwargs[keyword] = parse_json_argument(value)
        else:
            args.append(parse_json_argument(text))
    return args, kwargs


def read_tags(app: Robin, job: str, args: list[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """For `--typed`: return the arguments with each tagged object replaced by the value that it stands for."""
    definition = internals(app).registry.to_push(job)
    values = read_written(job, {"args": args, "kwargs": kwargs}, definition.classes if definition else None)
    return values["args"], values["kwargs"]


def load_app_if_any(options: Mapping[str, Any]) -> Robin:
    """Return the project's app, or one with no jobs if none is named or found."""
    settings = read_settings(options, server=False)
    return load_app(settings) if has_app(settings) else load_client(options, settings)


def parse_json_argument(text: str) -> Any:
    """Parse a value that is given as JSON on the command line."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        advice = "A string needs its quotes, as in '\"text\"'."
        raise click.UsageError(f"The argument {quoted(shorten(text, 60))} is not JSON. {advice}") from None
