"""Measurements of leakbisect itself. Run one with `nox -s bench -- NAME`."""
