"""Collects a server's metrics and profiles, and formats them for Redis, Prometheus, StatsD and profile viewers."""
