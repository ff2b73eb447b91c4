"""Seeded programs with phases, which mostly sleep, and whose truth is known by construction."""
