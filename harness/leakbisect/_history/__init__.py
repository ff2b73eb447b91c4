"""A project's git history: a clone of our own, the search through its commits, and their wheels."""
