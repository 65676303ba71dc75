"""Encodes a job whose options act on the push itself."""

from robin.config import Config
from robin.features import encryption, unique
from robin.jobs.arguments import as_stored, encode
from robin.jobs.route import Route
from robin.payload import Payload


def encode_on_terms(route: Route, payload: Payload, config: Config) -> bytes:
    job, terms = as_stored(payload, config), route.terms
    if "unique_for" in terms or "debounce" in terms:
        job["unique_key"] = unique.key_of(route, job, config)
    return encode(encryption.seal_arguments(config.encryption_keys, job) if "encrypt" in terms else job, config)
