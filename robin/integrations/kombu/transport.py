"""The kombu transport: Celery's own for Redis, except that a task's message becomes a Robin job.

Everything else stays as it was, so exchanges, remote control, events and the `rpc://` backend work as they did.
"""

import base64
from contextlib import suppress
from typing import Any

from kombu import Connection
from kombu.transport import redis
from kombu.utils import json as kombu_json

from robin import errors
from robin.app import internals
from robin.data.queues import Queue
from robin.integrations.kombu import messages, revoking
from robin.integrations.kombu.broker import Broker
from robin.model.queues import queue_name

BROADCAST_PREFIX = "bcast."  # how kombu's `Broadcast` starts the name of each listener's queue


class Channel(redis.Channel):  # type: ignore[misc]
    """A channel to a Redis server. The methods are kombu's, which calls them."""

    supports_batch_publish = False

    def __init__(self, connection: "Transport", **options: Any) -> None:
        self.broker = connection.broker
        self._last_broadcast: messages.Message | None = None
        if self.broker.tls is not None:
            self.connection_class = self.connection_class_ssl
        super().__init__(connection, **options)

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """Add what kombu would have read from the URL, had it not left that to this transport."""
        broker, params = self.broker, dict(super()._connparams(asynchronous))
        params |= {"db": broker.database, **(broker.tls or {})}
        if broker.scheme != "socket":
            params |= {"host": broker.host, "port": broker.port}
        if not broker.credential_provider:
            params |= {"username": broker.username, "password": broker.password}
        return params

    def _put(self, queue: str, message: messages.Message, **options: Any) -> None:
        if queue.startswith(BROADCAST_PREFIX):
            self._broadcast_once(message)
        elif job := messages.to_job(message, queue, self.priority_steps):
            job.push(self.broker.robin())
        else:
            super()._put(queue, message, **options)

    def _put_fanout(self, exchange: str, message: messages.Message, routing_key: str, **options: Any) -> None:
        """Store a revocation before it is broadcast, so that it holds even if no worker hears it."""
        if exchange.endswith(".pidbox") and message["content-type"] == messages.JSON:
            encoded = message["properties"].get("body_encoding") == "base64"
            command = kombu_json.loads(base64.b64decode(message["body"]) if encoded else message["body"])
            revoking.record_command(internals(self.broker.robin()).store(), command["method"], command["arguments"])
        super()._put_fanout(exchange, message, routing_key, **options)

    def _broadcast_once(self, message: messages.Message) -> None:
        """Broadcast a message that kombu is putting in each listener's queue, where nothing would take it.

        Celery never declares a broadcast's exchange in a sender, so kombu takes that for a direct one.
        """
        if message is not self._last_broadcast:
            self._last_broadcast, route = message, message["properties"]["delivery_info"]
            self._put_fanout(route["exchange"], message, route["routing_key"])

    def _size(self, queue: str) -> int:
        jobs = self._robin_queue(queue)
        return int(super()._size(queue)) + (0 if jobs is None else jobs.size)

    def _has_queue(self, queue: str, **options: Any) -> bool:
        return self._size(queue) > 0

    def _purge(self, queue: str) -> int:
        jobs = self._robin_queue(queue)
        return int(super()._purge(queue)) + (0 if jobs is None else jobs.clear())

    def _robin_queue(self, name: str) -> Queue | None:
        """Return Robin's queue of this name. There is none for a name that only kombu allows."""
        with suppress(errors.ConfigError):
            queue_name("A queue", name)
            return self.broker.robin().queues[name]
        return None


class SentinelChannel(Channel, redis.SentinelChannel):  # type: ignore[misc]
    """A channel to the master that the Sentinels name."""

    from_transport_options = redis.SentinelChannel.from_transport_options
    connection_class = redis.SentinelChannel.connection_class
    connection_class_ssl = redis.SentinelChannel.connection_class_ssl


class Transport(redis.Transport):  # type: ignore[misc]
    """The value of Celery's setting `broker_transport`, as `"robin.integrations.kombu:Transport"`.

    Args:
        client: The kombu connection, which makes its transport itself.
        **options: Passed to kombu's Redis transport.

    Raises:
        ConfigError: The broker's URL does not name a Redis.

    Attributes:
        broker: The Redis that the connection names.
        Channel: The class of its channels.
        can_parse_url: Tells kombu to leave the URL whole.
        channel_errors: What kombu takes for a failed command.
        connection_errors: What kombu takes for a lost connection, after which it sends a task again.
        default_port: The port of a URL that has none.
        supports_batch_publish: False, because kombu's batches would go past Robin. Use `together` instead.
    """

    can_parse_url = True  # otherwise kombu would drop the scheme, which tells of TLS and of Sentinel
    supports_batch_publish = False
    connection_errors = (*redis.Transport.connection_errors, errors.RedisUnavailable, errors.ReplyLost)
    channel_errors = (*redis.Transport.channel_errors, errors.StoreError)

    def __init__(self, client: Connection, **options: Any) -> None:
        self.broker = Broker.of(client)
        self.Channel = SentinelChannel if self.broker.sentinels else Channel
        if self.broker.sentinels:
            self.default_port = redis.SentinelTransport.default_port
        # When a connection fails, kombu tries the next URL of a list, with the transport that its scheme names. Tasks
        # would then go to Celery's own lists, where nothing takes them. The channel asks every Sentinel anyway.
        client.cycle = None
        super().__init__(client, **options)
