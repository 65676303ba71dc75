"""Where a server's log lines go, if the app has not said."""

import io
import logging
import sys

from robin.cli.log_stream import SharedWrites
from robin.config import Config
from robin.logs import JsonFormatter, TextFormatter, logger

_handler = SharedWrites()


def before_import(log_format: str | None) -> None:
    """Show Robin's own lines. The root logger is left bare, so that the app's `basicConfig` still works."""
    _handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    logger.addHandler(_handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # so that a job's print() shows at once, and survives a KILL


def after_import(config: Config) -> None:
    """Use the app's handlers if it has set any up and no format is asked for. Otherwise, Robin's own."""
    _handler.setFormatter(JsonFormatter() if config.log_format == "json" else TextFormatter())
    root, own = logging.getLogger(), [each for each in logger.handlers if each is not _handler]
    if not (root.handlers or own):
        logger.removeHandler(_handler)
        root.addHandler(_handler)
        if root.level == logging.WARNING:
            root.setLevel(config.log_level or logging.INFO)
        logger.propagate = True
    elif config.log_format is None:
        logger.removeHandler(_handler)
        logger.propagate = logger.propagate or not own
    elif _handler not in logger.handlers:
        logger.addHandler(_handler)
    if config.log_level is not None:
        logger.setLevel(config.log_level)
    # `dictConfig` turns off every logger that it finds and does not name.
    logger.disabled = logging.getLogger("robin.job").disabled = False
