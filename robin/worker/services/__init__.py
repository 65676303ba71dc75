"""A server's background work. Each service is one loop on its own thread."""
