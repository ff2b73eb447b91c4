"""A fuzzy search for the best match leaks its list of changes.

Symptom: a job that looks for a sequence with BESTMATCH grows with every inexact hit.
Cause: regex saves the edits of the best match so far in a list, and never frees it.
Fix: the list is freed when the search ends.
"""

import regex

primer = regex.compile("(?:GATTACAGGC){e<=2}", regex.BESTMATCH)


def step() -> None:
    primer.search("CCTGATTCCAGGCTT")
