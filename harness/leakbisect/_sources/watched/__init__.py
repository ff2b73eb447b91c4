"""A process that we only look at, and a job that we start as it is."""
