"""A bisection's reproducer: one file that runs the workload and prints its growth, with nothing of ours.

`plan` decides what runs and for how long, `code` has the pieces, and `assemble` puts them together.
"""
