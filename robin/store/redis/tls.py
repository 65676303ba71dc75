"""TLS for a store's connections: the context from `ssl_params`, the handshake, and advice if that fails."""

import os
import socket
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from robin.config.connections import SSL_PATH_KEYS
from robin.errors import ConfigError, RedisUnavailable, RobinError
from robin.model.text import quoted
from robin.store.redis.replies import LoginRefused


class TlsContexts:
    """Loading certificates takes tens of milliseconds, so a context is kept until one of its files is replaced."""

    CLOSED_BY_SERVER = (ssl.SSLEOFError, ssl.SSLZeroReturnError)

    def __init__(self, params: Mapping[str, Any]) -> None:
        if "keyfile" in params and "certfile" not in params:
            raise ConfigError("The TLS option keyfile needs certfile, the certificate that belongs to that key.")
        self.params = params
        self._kept: tuple[list[int], ssl.SSLContext] | None = None

    def current(self) -> ssl.SSLContext:
        versions = [_modified_at(name, self.params[name]) for name in SSL_PATH_KEYS if name in self.params]
        if self._kept is None or self._kept[0] != versions:
            self._kept = versions, _make_context(self.params)
        return self._kept[1]

    def open(self, open_plain: Callable[[], socket.socket], certificate_names: Sequence[str]) -> ssl.SSLSocket:
        """Connect to a server whose certificate must be valid for one of these names."""
        context, mismatches = self.current(), []
        for name in dict.fromkeys(certificate_names):
            with open_plain() as plain:  # the TLS socket takes over its descriptor
                try:
                    return context.wrap_socket(plain, server_hostname=name)
                except TimeoutError:
                    raise TimeoutError("the TLS handshake timed out. If that port has no TLS, use redis://") from None
                except ssl.SSLCertVerificationError as error:
                    if "mismatch" not in str(error):
                        raise
                    mismatches.append(error)
        raise mismatches[0]

    def error_for(self, server: str, error: OSError, reason: str) -> RobinError | None:
        """Return Robin's error for a failure of TLS, or `None` if the failure is of another kind."""
        if isinstance(error, self.CLOSED_BY_SERVER):
            return RedisUnavailable(f"Can't reach {server}: {reason}.")
        if isinstance(error, ssl.SSLError):
            return LoginRefused(f"TLS with {server} failed: {reason}. {_advice_for(error)}")
        return None


def _advice_for(error: ssl.SSLError) -> str:
    """How to mend a failed handshake."""
    text = str(error).lower()
    return next((advice for signs, advice in _ADVICE if any(sign in text for sign in signs)), _GENERAL_ADVICE)


_GENERAL_ADVICE = "Check its certificates, and ssl_params."
_ADVICE = (
    (("wrong version number", "record layer failure"), "If that port has no TLS, start the URL with redis://."),
    (("mismatch",), "Use a name that its certificate has. A Cluster or a Sentinel should announce host names."),
    (("has expired", "not yet valid"), "Renew the certificate, or correct this machine's clock."),
    (
        ("self-signed", "self signed", "local issuer"),
        "Give the certificate of its authority as ca_certs in ssl_params.",
    ),
    (
        ("missing authority key", "missing subject key", "not marked critical", "key usage extension"),
        'Its certificates fail the strict checks. Set exclude_verify_flags: ["VERIFY_X509_STRICT"] in ssl_params.',
    ),
    (("certificate required", "unknown ca"), "Give a client certificate that it trusts, as certfile and keyfile."),
)


def _modified_at(option: str, path: str) -> int:
    if not os.access(path, os.R_OK):
        raise ConfigError(f"Can't read the file {quoted(path)}, which ssl_{option} names.")
    return os.stat(path).st_mtime_ns


def _make_context(params: Mapping[str, Any]) -> ssl.SSLContext:
    context, verifies = ssl.create_default_context(), params.get("cert_reqs") != "none"
    context.check_hostname = verifies and params.get("check_hostname", True)
    context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
    for flag in params.get("include_verify_flags", ()):
        context.verify_flags |= ssl.VerifyFlags[flag]
    for flag in params.get("exclude_verify_flags", ()):
        context.verify_flags &= ~ssl.VerifyFlags[flag]
    if "min_version" in params:
        context.minimum_version = ssl.TLSVersion[params["min_version"]]
    if "ciphers" in params:
        with _explained("The TLS option ciphers names no cipher that this OpenSSL has."):
            context.set_ciphers(params["ciphers"])
    for option, keyword in {"ca_certs": "cafile", "ca_path": "capath", "ca_data": "cadata"}.items():
        if option in params:
            with _explained(f"The TLS option {option} gives no certificate in PEM format."):
                context.load_verify_locations(**{keyword: params[option]})
    if "certfile" in params:
        with _explained(
            "Can't load the client certificate. certfile and keyfile must be a certificate and its own key, in PEM "
            "format, and an encrypted key needs its password in ssl_params."
        ):
            # With no password at all, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(params["certfile"], params.get("keyfile"), params.get("password", ""))
    return context


@contextmanager
def _explained(problem: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError):  # TypeError is for `ca_data` that is not ASCII
        raise ConfigError(problem) from None
