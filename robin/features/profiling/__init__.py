"""Profiles of single runs."""
