"""Connections to one Redis server, to Sentinel or to a Cluster. Nothing here knows what a job is."""
