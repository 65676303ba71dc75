"""The app's settings: their names, defaults and validation, and how they are loaded from flags, variables and files."""

from robin.config.settings import Config

__all__ = ["Config"]
