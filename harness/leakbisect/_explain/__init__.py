"""`explain`: what accumulates in a growing process, where it is allocated, and what keeps it."""
