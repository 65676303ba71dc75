"""Unique and debounced jobs."""
