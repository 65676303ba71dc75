"""Features that stand on jobs and the store: one module each."""
