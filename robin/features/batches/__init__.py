"""Groups of jobs that are counted together, and that call back when they end."""
