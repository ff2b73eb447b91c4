"""Turns jobs into probes: on this machine or a cluster, side by side, and each only once."""
