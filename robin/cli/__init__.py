"""The `robin` command."""
