"""The replacement for `celery.utils.log`. Robin's formatters add the running job to the lines of any logger."""

import logging

from robin.integrations.celery.unsupported import unsupported_getattr

get_logger = logging.getLogger
"""The same as `logging.getLogger`."""


def get_task_logger(name: str) -> logging.Logger:
    """Return a logger for task code. It inherits the handlers and the level of the logger "celery.task".

    Args:
        name: The logger's name, usually `__name__`.

    Returns:
        A standard `logging.Logger`.
    """
    logger = logging.getLogger(name)
    if name not in ("celery", "celery.task") and logger is not logging.root:
        logger.parent = logging.getLogger("celery.task")
    return logger


__getattr__ = unsupported_getattr(__name__)
