"""Metrics and profiles, as a server records them."""
