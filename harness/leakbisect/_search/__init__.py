"""Pure: verdicts so far in, the next releases to try and the windows out."""
