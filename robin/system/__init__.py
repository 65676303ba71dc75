"""Helpers for processes, threads, signals and optional packages."""
