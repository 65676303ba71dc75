"""Unique and debounced jobs: what makes two pushes the same."""

import hashlib
from inspect import BoundArguments
from typing import Any

import orjson

from robin.client.template import PushTemplate
from robin.config import Config
from robin.errors import ArgumentError
from robin.features.encryption import cipher
from robin.jobs.serialization import as_stored
from robin.model.payload import Payload
from robin.model.text import quoted


def key_of(route: PushTemplate, job: Payload, config: Config) -> str:
    """The job's `unique_key`. Its arguments must be plain JSON."""
    text = orjson.dumps([job["class"], *_counted(route, job, config)], option=orjson.OPT_SORT_KEYS)
    keyed = route.terms.get("encrypt")
    digests = cipher.digests(config.encryption_keys, text) if keyed else [hashlib.sha256(text).digest()]
    return " ".join(digest[:16].hex() for digest in digests)


def _counted(route: PushTemplate, job: Payload, config: Config) -> tuple[Any, Any]:
    """The arguments that count: by position where they can be, as a producer with no signature would give them."""
    args, kwargs, chosen = job["args"], job.get("kwargs", {}), route.unique_args
    bound = route.definition.signature.bind(args, kwargs) if route.definition else None
    if chosen is None:
        if bound is None:
            return args, kwargs
        # Leaving defaults out, rather than filling them in, keeps a key as it was when a parameter is added.
        for name, default in _defaults(route, bound).items():
            if type(given := bound.arguments.get(name)) is type(default) and given == default:
                bound.arguments.pop(name, None)
        return bound.args, bound.kwargs
    if bound is not None:
        bound.arguments.update({**_defaults(route, bound), **bound.arguments})
        bound.apply_defaults()
        args, kwargs = bound.args, bound.kwargs
    if callable(chosen):
        counted = chosen(*args, **kwargs)
    elif bound is None and args:
        raise ArgumentError(
            f"Job {quoted(job['class'])}: unique_args names parameters, and this app does not know that job's. "
            "Pass its arguments as kwargs, or declare it with @app.remote."
        )
    else:
        named = {**(bound.arguments if bound else {}), **kwargs}
        for name in set(chosen) - named.keys():
            raise ArgumentError(f"Job {quoted(job['class'])}: unique_args names {quoted(name)}, which this push lacks.")
        counted = [named[name] for name in sorted(chosen)]
    counted = list(counted) if isinstance(counted, list | tuple) else [counted]
    try:
        return as_stored({**job, "args": counted, "kwargs": {}}, config)["args"], {}
    except ArgumentError as error:
        raise ArgumentError(f"What unique_args gave is not plain JSON. {error}") from None


def _defaults(route: PushTemplate, bound: BoundArguments) -> dict[str, Any]:
    defaults = {
        name: each.default for name, each in bound.signature.parameters.items() if each.default is not each.empty
    }
    if validator := route.validator:
        return {name: validator.dump_default(name, default) for name, default in defaults.items()}
    return defaults
