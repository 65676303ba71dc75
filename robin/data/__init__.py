"""The data API: inspect and manage the queues, job sets, processes and metrics in Redis."""
