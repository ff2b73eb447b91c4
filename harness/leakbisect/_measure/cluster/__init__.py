"""Measures on the nodes of a Ray cluster. Only `connect` can be imported without Ray."""
