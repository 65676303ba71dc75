"""Encodes a job whose options act on the push itself."""

from robin.client.template import PushTemplate
from robin.config import Config
from robin.features.encryption import cipher
from robin.features.unique import key
from robin.jobs.serialization import as_stored, encode
from robin.model.payload import Payload


def encode_on_terms(route: PushTemplate, payload: Payload, config: Config) -> bytes:
    job, terms = as_stored(payload, config), route.terms
    if "unique_for" in terms or "debounce" in terms:
        job["unique_key"] = key.key_of(route, job, config)
    return encode(cipher.seal_arguments(config.encryption_keys, job) if "encrypt" in terms else job, config)
