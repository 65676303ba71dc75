"""`celery.utils.log`. Robin's formatters add the running job to any logger's lines."""

import logging

from robin.integrations.celery.unsupported import unsupported_getattr

get_logger = logging.getLogger


def get_task_logger(name: str) -> logging.Logger:
    """As in Celery, the handlers and level of `celery.task` apply to it."""
    logger = logging.getLogger(name)
    if name not in ("celery", "celery.task") and logger is not logging.root:
        logger.parent = logging.getLogger("celery.task")
    return logger


__getattr__ = unsupported_getattr(__name__)
