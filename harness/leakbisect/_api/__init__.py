"""The public functions. Each call runs the command line in a process of its own, and types the JSON that it prints.

So the two cannot differ in what they accept or find. And a command is written to start afresh: it remembers
interpreters and local builds, holds locks, and lets Ray take signals and variables. None of that reaches the caller,
whose threads in turn cannot delay a sample.
"""
