"""The guard against getting slower."""
