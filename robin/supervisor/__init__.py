"""A swarm's master. It is handed a function to run in each child, and knows nothing about jobs or Redis."""
