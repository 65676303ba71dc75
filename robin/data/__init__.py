"""The data API: what is in Redis, as Python values."""
