"""The replacement for `celery.signals`. Every receiver must accept `**kwargs`."""

import logging
from collections.abc import Callable
from typing import Any

from robin.integrations.celery.unsupported import unsupported_getattr
from robin.logs import log


class Signal:
    """A list of functions, called receivers, that are called when something happens.

    If a receiver raises, the error is logged, and the other receivers and the task continue.

    Args:
        providing_args: Accepted for compatibility. It has no effect.
        use_caching: Accepted for compatibility. It has no effect.
        name: The signal's name, for log messages.

    Attributes:
        name: The signal's name.
        receivers: A `(key, receiver, sender)` tuple for each connected receiver.

    Example:
        >>> from robin.integrations.celery.signals import Signal
        >>> order_paid = Signal(name="order_paid")
        >>> @order_paid.connect
        ... def announce(order_id, **kwargs):
        ...     print("Paid:", order_id)
        >>> responses = order_paid.send(None, order_id=42)
        Paid: 42
    """

    def __init__(self, providing_args: object = None, use_caching: bool = False, name: str | None = None) -> None:
        self.name = name
        self.receivers: list[tuple[object, Callable[..., Any], object]] = []

    def connect(
        self, receiver: Any = None, sender: object = None, weak: bool = True, dispatch_uid: object = None
    ) -> Any:
        """Add a receiver. This also works as a decorator, with or without arguments.

        Args:
            receiver: A function that takes `signal`, `sender` and the signal's details as keywords.
            sender: If given, the receiver is called only for this sender, such as one task.
            weak: Has no effect. The signal always keeps a strong reference.
            dispatch_uid: A key for the receiver. Connecting the same key and sender again replaces the receiver.

        Returns:
            The receiver, or a decorator if none was given.
        """
        if receiver is None:
            return lambda function: self.connect(function, sender, weak, dispatch_uid)
        self.disconnect(receiver, sender, weak, dispatch_uid)
        self.receivers.append((dispatch_uid or receiver, receiver, sender))
        return receiver

    def disconnect(
        self, receiver: object = None, sender: object = None, weak: object = None, dispatch_uid: object = None
    ) -> bool:
        """Remove a receiver.

        Args:
            receiver: The function that was connected.
            sender: The sender that it was connected with.
            weak: Has no effect.
            dispatch_uid: The key that it was connected with, if any.

        Returns:
            Whether a receiver was removed.
        """
        count_before, key = len(self.receivers), dispatch_uid or receiver
        self.receivers[:] = [entry for entry in self.receivers if (entry[0], entry[2]) != (key, sender)]
        return len(self.receivers) < count_before

    def send(self, sender: object, **named: Any) -> list[tuple[Callable[..., Any], Any]]:
        """Call the receivers, in the order in which they were connected.

        Args:
            sender: What the signal is about, such as a task.
            **named: Details that each receiver gets as keywords.

        Returns:
            A `(receiver, response)` pair for each call. If the receiver raised, the response is the exception.
        """
        responses = []
        for _, receiver, wanted_sender in list(self.receivers):
            if wanted_sender is None or wanted_sender == sender:
                try:
                    responses.append((receiver, receiver(signal=self, sender=sender, **named)))
                except Exception as error:
                    log(logging.ERROR, f"A receiver of the signal {self.name} raised.", error=error)
                    responses.append((receiver, error))
        return responses


before_task_publish = Signal(name="before_task_publish")
"""Sent before a task is pushed. The sender is its name, and a receiver may add to `headers`."""

after_task_publish = Signal(name="after_task_publish")
"""Sent after a task is pushed, with its `body`, `headers` and `routing_key`. The sender is its name."""

task_prerun = Signal(name="task_prerun")
"""Sent before each attempt, with `task_id`, `task`, `args` and `kwargs`. The sender is the task."""

task_postrun = Signal(name="task_postrun")
"""Sent after each attempt, whatever its outcome, with the details of `task_prerun`, `retval` and `state`."""

task_success = Signal(name="task_success")
"""Sent when a task succeeds, with its `result`. The sender is the task."""

task_retry = Signal(name="task_retry")
"""Sent when a task asks for a retry, with `request`, `reason` and `einfo`. The sender is the task."""

task_failure = Signal(name="task_failure")
"""Sent when a task fails, with `task_id`, `exception`, `args`, `kwargs`, `traceback` and `einfo`."""

task_revoked = Signal(name="task_revoked")
"""Sent when a worker drops a task that was revoked or has expired, with `request` and `expired`."""

celeryd_init = Signal(name="celeryd_init")
"""Sent when a server has loaded the app, before any fork, with `instance` and `conf`. The sender is the host name."""

worker_init = Signal(name="worker_init")
"""Sent right after `celeryd_init`, before any fork."""

worker_process_init = Signal(name="worker_process_init")
"""Sent in each worker process as it starts. Open per-process connections here."""

worker_ready = Signal(name="worker_ready")
"""Sent in each worker process, right after `worker_process_init`."""

worker_shutting_down = Signal(name="worker_shutting_down")
"""Sent in each worker process when it stops fetching tasks."""

worker_process_shutdown = Signal(name="worker_process_shutdown")
"""Sent in each worker process as it shuts down, with `pid` and `exitcode`."""

worker_shutdown = Signal(name="worker_shutdown")
"""Sent in each worker process, right after `worker_process_shutdown`."""

heartbeat_sent = Signal(name="heartbeat_sent")
"""Sent in each worker process when Robin's `heartbeat` hooks run."""

beat_init = Signal(name="beat_init")
"""Sent in the process that becomes the leader, which is the one that sends periodic tasks."""

setup_logging = Signal(name="setup_logging")
"""Sent before any fork, to let the app configure logging. If it has a receiver, the next two are not sent."""

after_setup_logger = Signal(name="after_setup_logger")
"""Sent in each worker process as it starts, with the root logger as `logger`."""

after_setup_task_logger = Signal(name="after_setup_task_logger")
"""Sent in each worker process as it starts, with the logger "celery.task" as `logger`."""


__getattr__ = unsupported_getattr(__name__)
