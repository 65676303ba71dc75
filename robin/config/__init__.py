"""Settings: their names, defaults and checks, and where they are read from."""

from robin.config.settings import Config

__all__ = ["Config"]
