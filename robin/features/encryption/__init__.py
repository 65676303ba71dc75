"""Encrypted arguments and results."""
