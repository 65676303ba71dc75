"""Long jobs that work through items, and resume where they stopped."""
