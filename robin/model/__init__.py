"""Plain values that every layer uses. Nothing here talks to Redis or to the operating system."""
