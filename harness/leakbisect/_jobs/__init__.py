"""Puts the stages together: from a target and options to findings."""
