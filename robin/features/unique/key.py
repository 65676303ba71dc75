"""The `unique_key`: a digest that is equal for two pushes that count as the same."""

import hashlib
from inspect import BoundArguments
from typing import Any

import orjson

from robin.config import Config
from robin.errors import ArgumentError
from robin.features.encryption import cipher
from robin.jobs.definition import Definition
from robin.jobs.options import Options
from robin.jobs.serialization import as_stored
from robin.model.payload import Payload
from robin.model.text import quoted


def unique_key(job: Payload, definition: Definition | None, options: Options, config: Config) -> str:
    """Return the key for a job whose arguments are plain JSON. An encrypted job has a digest for each secret key."""
    arguments = _significant_arguments(job, definition, options, config)
    text = orjson.dumps([job["class"], *arguments], option=orjson.OPT_SORT_KEYS)
    digests = cipher.digests(config.encryption_keys, text) if options.encrypt else [hashlib.sha256(text).digest()]
    return " ".join(digest[:16].hex() for digest in digests)


def _significant_arguments(
    job: Payload, definition: Definition | None, options: Options, config: Config
) -> tuple[Any, Any]:
    """The `args` and `kwargs` that count. They are positional where they can be, as any other producer gives them."""
    args, kwargs, unique_args = job["args"], job.get("kwargs", {}), options.unique_args
    bound, defaults = None, {}
    if definition:
        bound = definition.signature.bind(args, kwargs)
        defaults = _defaults(definition, options, bound)
    if unique_args is None:
        if bound is None:
            return args, kwargs
        # Defaults are left out, and not filled in, so that adding a parameter does not change existing keys.
        for name, default in defaults.items():
            if type(given := bound.arguments.get(name)) is type(default) and given == default:
                bound.arguments.pop(name, None)
        return bound.args, bound.kwargs
    if bound is not None:
        bound.arguments.update({**defaults, **bound.arguments})
        bound.apply_defaults()
        args, kwargs = bound.args, bound.kwargs
    if callable(unique_args):
        selected = unique_args(*args, **kwargs)
    elif bound is None and args:
        raise ArgumentError(
            f"Job {quoted(job['class'])}: unique_args names parameters, and this app does not know that job's. "
            "Pass its arguments as kwargs, or declare it with @app.remote."
        )
    else:
        by_name = {**(bound.arguments if bound else {}), **kwargs}
        for name in set(unique_args) - by_name.keys():
            raise ArgumentError(f"Job {quoted(job['class'])}: unique_args names {quoted(name)}, which this push lacks.")
        selected = [by_name[name] for name in sorted(unique_args)]
    selected = list(selected) if isinstance(selected, list | tuple) else [selected]
    try:
        plain = as_stored({**job, "args": selected, "kwargs": {}}, config, secret=options.has_secret_arguments)
    except ArgumentError as error:
        raise ArgumentError(f"What unique_args gave is not plain JSON. {error}") from None
    return plain["args"], {}


def _defaults(definition: Definition, options: Options, bound: BoundArguments) -> dict[str, Any]:
    """The parameters' default values, as they would be stored."""
    parameters = bound.signature.parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    if options.validate:
        return {name: definition.validator.dump_default(name, default) for name, default in defaults.items()}
    return defaults
