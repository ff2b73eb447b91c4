"""Ordinary programs on real libraries, with no hooks for us. Each is clean, and has a leak that `--leak` turns on."""
