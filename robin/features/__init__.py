"""Robin's features, one package each. They join the core through `robin.jobs.feature`."""
