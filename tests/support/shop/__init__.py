"""A Django app, for the tests that run Django in their own process."""
