"""Fetching jobs from Redis, and acknowledging them."""
