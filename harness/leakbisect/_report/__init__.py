"""Renders findings, from stored evidence alone."""
