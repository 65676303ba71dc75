"""The objects that put the core and the features together."""

from robin.app.application import Robin, internals

__all__ = ["Robin", "internals"]
