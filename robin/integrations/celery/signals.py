"""`celery.signals`."""

import logging
from collections.abc import Callable
from typing import Any

from robin.integrations.celery.unsupported import unsupported_getattr
from robin.logs import log


class Signal:
    """A receiver that raises is logged, and stops nothing."""

    def __init__(self, providing_args: object = None, use_caching: bool = False, name: str | None = None) -> None:
        self.name = name
        self.receivers: list[tuple[object, Callable[..., Any], object]] = []

    def connect(
        self, receiver: Any = None, sender: object = None, weak: bool = True, dispatch_uid: object = None
    ) -> Any:
        if receiver is None:
            return lambda function: self.connect(function, sender, weak, dispatch_uid)
        self.disconnect(receiver, sender, weak, dispatch_uid)
        self.receivers.append((dispatch_uid or receiver, receiver, sender))
        return receiver

    def disconnect(
        self, receiver: object = None, sender: object = None, weak: object = None, dispatch_uid: object = None
    ) -> bool:
        count_before, key = len(self.receivers), dispatch_uid or receiver
        self.receivers[:] = [entry for entry in self.receivers if (entry[0], entry[2]) != (key, sender)]
        return len(self.receivers) < count_before

    def send(self, sender: object, **named: Any) -> list[tuple[Callable[..., Any], Any]]:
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
after_task_publish = Signal(name="after_task_publish")
task_prerun = Signal(name="task_prerun")
task_postrun = Signal(name="task_postrun")
task_success = Signal(name="task_success")
task_retry = Signal(name="task_retry")
task_failure = Signal(name="task_failure")
task_revoked = Signal(name="task_revoked")
celeryd_init = Signal(name="celeryd_init")
worker_init = Signal(name="worker_init")
worker_process_init = Signal(name="worker_process_init")
worker_ready = Signal(name="worker_ready")
worker_shutting_down = Signal(name="worker_shutting_down")
worker_process_shutdown = Signal(name="worker_process_shutdown")
worker_shutdown = Signal(name="worker_shutdown")
heartbeat_sent = Signal(name="heartbeat_sent")
beat_init = Signal(name="beat_init")
setup_logging = Signal(name="setup_logging")
after_setup_logger = Signal(name="after_setup_logger")
after_setup_task_logger = Signal(name="after_setup_task_logger")

__getattr__ = unsupported_getattr(__name__)
