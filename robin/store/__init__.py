"""Connections to Redis, the names of its keys, and one typed function for each script."""
