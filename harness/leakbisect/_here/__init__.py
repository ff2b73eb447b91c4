"""The side of a check that runs in the user's own process. It imports little, and keeps nothing that grows."""
