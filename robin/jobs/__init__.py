"""Defining jobs and pushing them."""
