"""A job's status and result."""
