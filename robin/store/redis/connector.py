"""Opens one connection to one server: the socket, TLS, the login, the database and the connection's name."""

import encodings.idna  # noqa: F401 - `socket` loads it for its first host name, so otherwise each forked child would
import errno
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import hiredis

from robin.errors import ConfigError, RedisRefused, RedisUnavailable
from robin.model.text import printable, shorten
from robin.store.redis.address import Address
from robin.store.redis.credentials import Credentials, Login
from robin.store.redis.replies import LoginRefused, error_for_login, error_for_reply
from robin.store.redis.settings import StoreSettings
from robin.system import platforms

if TYPE_CHECKING:
    from robin.store.redis.tls import TlsContexts

Command: TypeAlias = tuple[str | bytes | int | float, ...]
Node: TypeAlias = tuple[str, int]

pack_command: Any = hiredis.pack_command

# A NAT or a load balancer forgets a connection after a few idle minutes, and tells neither end.
_KEEPALIVE = {"idle": 30, "interval": 5, "probes": 3}
_CLOSED_BY_SERVER = (BrokenPipeError, ConnectionResetError)


class Target(NamedTuple):
    """A server to connect to."""

    description: str  # how error messages name it
    node: Node | None  # None for the URL's Unix socket
    certificate_names: Sequence[str]  # with TLS, its certificate must be valid for one of these
    credentials: Credentials
    database: int


class Connector:
    def __init__(self, address: Address, settings: StoreSettings) -> None:
        if settings.ssl_params and not address.tls:
            raise ConfigError("ssl_params is set, but the Redis URL does not start with rediss://, so it has no TLS.")
        self._address = address
        self._settings = settings
        self.tls: TlsContexts | None = None
        if address.tls:
            from robin.store.redis import tls  # `ssl` is slow to import

            self.tls = tls.TlsContexts({**address.ssl_params, **settings.ssl_params})

    def connect(self, target: Target) -> "SetupConnection":
        login = target.credentials.current()  # first, since a server may not wait long for the login
        with _as_robin_errors(target.description, self.tls):
            setup = SetupConnection(self._open(target), target.description, self._settings, login, self.tls)
        setup.node = target.node
        with ExitStack() as stack:
            stack.enter_context(closing(setup))
            setup.log_in(target.credentials)
            if target.database:
                setup.call("SELECT", target.database)
            # Either shows that a Redis is there, before a command is sent whose loss would leave its effect in doubt.
            name = self._settings.client_name
            setup.try_call(*(("CLIENT", "SETNAME", name) if name else ("PING",)))
            stack.pop_all()
        return setup

    def _open(self, target: Target) -> socket.socket:
        if self.tls is None:
            return self._open_plain(target.node)
        return self.tls.open(lambda: self._open_plain(target.node), target.certificate_names)

    def _open_plain(self, node: Node | None) -> socket.socket:
        timeout = self._settings.connect_timeout
        if node is None and not platforms.HAS_UNIX_SOCKETS:
            raise ConfigError("This system has no Unix sockets. Give Redis's address as redis://HOST:PORT.")
        with ExitStack() as stack:
            if node is None:
                sock = stack.enter_context(socket.socket(socket.AF_UNIX))
                sock.settimeout(timeout)
                sock.connect(self._address.path)
            else:
                sock = stack.enter_context(socket.create_connection(node, timeout))
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                platforms.keep_alive(sock, **_KEEPALIVE)
            stack.pop_all()
        return sock


class SetupConnection:
    """A new connection, while Robin logs in and checks what is at the other end. A failure here has had no effect."""

    def __init__(
        self, sock: socket.socket, server: str, settings: StoreSettings, login: Login, tls: "TlsContexts | None"
    ) -> None:
        sock.settimeout(settings.read_timeout)
        self.login = login
        self.node: Node | None = None
        self._socket: socket.socket | None = sock
        self._server = server
        self._settings = settings
        self._tls = tls
        self._closed_by_server = _CLOSED_BY_SERVER + (tls.CLOSED_BY_SERVER if tls else ())
        self._reader = hiredis.Reader()

    def log_in(self, credentials: Credentials) -> None:
        """Send AUTH. A refused password may have been replaced only just now, so a provider is asked once more."""
        try:
            self._authenticate()
        except LoginRefused:
            refused, self.login = self.login, credentials.fresh()
            if self.login == refused:
                raise
            self._authenticate()

    def call(self, *command: str | int) -> Any:
        [reply] = self.pipeline([command])
        if type(reply) is hiredis.ReplyError:
            raise error_for_reply(self._server, str(reply))
        return reply

    def try_call(self, *command: str | int) -> Any:
        """Call a command that Robin can do without. Returns None if this server or this user does not have it."""
        try:
            return self.call(*command)
        except LoginRefused:
            raise
        except RedisRefused:
            return None

    def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        """Make one round trip. Error replies are returned in place."""
        assert self._socket is not None
        replies: list[Any] = []
        with _as_robin_errors(self._server, self._tls):
            with suppress(*self._closed_by_server):  # it may have said why before it closed, so read on
                self._socket.sendall(b"".join(map(pack_command, commands)))
            while len(replies) < len(commands):
                if (reply := self._reader.gets()) is not False:
                    replies.append(reply)
                else:
                    self._reader.feed(self._receive(self._socket))
        return replies

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()

    def take_socket(self) -> socket.socket:
        """Hand over the socket, which `close` then leaves open."""
        assert self._socket is not None
        taken, self._socket = self._socket, None
        if type(taken).__module__ == "socket":  # TLS and green threads need Python's timeouts
            # The kernel's timeouts halve the system calls of a round trip, and so its releases of the GIL.
            platforms.use_kernel_timeouts(taken, self._settings.read_timeout, self._settings.write_timeout)
        return taken

    def _authenticate(self) -> None:
        if not (arguments := self.login.arguments):
            return
        [reply] = self.pipeline([("AUTH", *arguments)])
        if "wrong number of arguments" in str(reply):  # some proxies know no user names
            [reply] = self.pipeline([("AUTH", arguments[-1])])
        if type(reply) is hiredis.ReplyError:
            raise error_for_login(self._server, str(reply))

    def _receive(self, sock: socket.socket) -> bytes:
        with suppress(*self._closed_by_server):
            if data := sock.recv(65_536):
                return data
        needs = "a client certificate, set certfile" if self._tls else "TLS, use rediss://"
        raise ConnectionResetError(f"it closed the connection. If it needs {needs}")


@contextmanager
def _as_robin_errors(server: str, tls: "TlsContexts | None") -> Iterator[None]:
    try:
        yield
    except hiredis.ProtocolError:
        raise RedisUnavailable(f"Can't reach {server}: what answers there is not Redis. Check the port.") from None
    except OSError as error:
        reason = printable(shorten(error.strerror or str(error), 200)).rstrip(".")
        if tls and (failure := tls.error_for(server, error, reason)):
            raise failure from None
        is_absent = server.startswith("Redis at") and error.errno not in (None, errno.EMFILE, errno.ENFILE)
        advice = " Start it, or point ROBIN_REDIS_URL at it." if is_absent else ""
        raise RedisUnavailable(f"Can't reach {server}: {reason}.{advice}") from None
    except (ValueError, TypeError) as error:  # how `socket` and `ssl` refuse a name such as "a..b"
        if isinstance(error, ConfigError):
            raise
        raise ConfigError("The Redis URL has a host name, a path or a password that can't be encoded.") from None
