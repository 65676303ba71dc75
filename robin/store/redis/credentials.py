"""The user name and password to log in with: the URL's, or those that the app's `credential_provider` gives."""

import contextvars
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from robin.config.connections import CredentialProvider
from robin.errors import ConfigError, RedisUnavailable, RobinError
from robin.model.text import class_name, printable, quoted

REFRESH_INTERVAL = 60.0
"""Seconds for which a provider's answer is kept, and between a connection's checks for a newer one.

So a connection that is in use has a new token within two minutes. Azure wants it three minutes before the old expires.
"""

_REFRESH_WAIT = 1.0  # seconds for which a caller that has the last answer waits for a newer one


class ProviderFailed(RedisUnavailable):
    """The app's `credential_provider` raised an exception."""


@dataclass(frozen=True, slots=True)
class Login:
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    @property
    def arguments(self) -> tuple[str, ...]:
        """The arguments of AUTH. There are none if there is no need to log in."""
        if self.username:
            return self.username, self.password or ""
        return (self.password,) if self.password else ()


class Credentials:
    """It has no lock, so that a slow provider holds up only the thread that called it."""

    def __init__(self, fixed: Login, provider: CredentialProvider | str | None = None) -> None:
        self._fixed = fixed
        self._provider = provider
        self._last: Login | None = None
        self._refresh_at = 0.0
        self._refresher: threading.Thread | None = None

    @property
    def can_change(self) -> bool:
        return self._provider is not None

    def current(self) -> Login:
        """The provider's last answer if that is recent, or if the provider now fails or hangs: it may be valid."""
        if self._last is None:
            return self.fresh()
        if time.monotonic() >= self._refresh_at:
            self._refresh_at = time.monotonic() + REFRESH_INTERVAL / 4  # meanwhile, other threads use the last one
            self._refresh()
        return self._last

    def _refresh(self) -> None:
        """Ask the provider on another thread. The caller may be the heartbeat, which must not hang with it."""

        def ask() -> None:
            with suppress(RobinError):
                self.fresh()

        if self._refresher and self._refresher.is_alive():
            return
        in_context = contextvars.copy_context().run
        self._refresher = thread = threading.Thread(target=in_context, args=[ask], name="robin-login", daemon=True)
        with suppress(RuntimeError):  # Python starts no thread while it exits
            thread.start()
            thread.join(_REFRESH_WAIT)

    def fresh(self) -> Login:
        """Ask the provider now. Its failure counts as an outage: nothing was sent, and a later try may work."""
        if self._provider is None:
            return self._fixed
        ask = _function_of(self._provider)
        try:
            answer = ask()
        except Exception as error:
            raise ProviderFailed(f"Can't log in to Redis: credential_provider raised {_describe(error)}.") from None
        self._last, self._refresh_at = self._login_from(answer), time.monotonic() + REFRESH_INTERVAL
        return self._last

    def _login_from(self, answer: object) -> Login:
        parts = answer if isinstance(answer, tuple | list) else [answer]
        match [part.decode(errors="replace") if isinstance(part, bytes) else part for part in parts]:
            case [str(password)] | [None, str(password)]:
                return Login(self._fixed.username, password)
            case [str(username), str(password)]:
                return Login(username, password)
        raise ConfigError(
            "credential_provider must return a user name and a password as strings, or only a password, "
            f"but it returned {' and '.join(type(part).__name__ for part in parts[:3]) or 'nothing'}."
        )


def _describe(error: Exception) -> str:
    """The error's class and line. Its message is left out, because an identity service's may quote a secret."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{class_name(type(error))} at {printable(place.filename)}:{place.lineno}"


def _function_of(provider: CredentialProvider | str) -> Callable[[], object]:
    found: object = provider
    if isinstance(provider, str):
        import pkgutil

        try:
            found = pkgutil.resolve_name(provider)
        except (ImportError, AttributeError) as error:
            raise ConfigError(f"Can't import credential_provider {quoted(provider)}: {error}.") from None
        except Exception as error:
            raise ConfigError(f"Importing credential_provider {quoted(provider)} raised {_describe(error)}.") from None
    if not callable(function := getattr(found, "get_credentials", found)):
        raise ConfigError(f"credential_provider {quoted(provider)} is not a function, and has no get_credentials.")
    return function
