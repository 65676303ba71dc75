"""The objects that put the core and the features together."""

from robin.app.application import Robin

__all__ = ["Robin"]
