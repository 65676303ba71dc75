"""One module for each command, or group of commands. The helpers that they share are in `robin.cli`."""
