"""A workload that we start ourselves, in fresh and isolated processes."""
