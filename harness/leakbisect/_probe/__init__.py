"""Runs a workload in fresh processes and records a series."""
