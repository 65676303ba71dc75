"""Limits that hold across every process: how they are made, used and waited for."""
