"""Turns a recipe into an interpreter with packages."""
