"""The rule for a series that is seen only from outside. It prepares the series, and leaves the rest to the usual rule.

cleaning.py  takes off an exit, stray dips and a surplus of samples
cycles.py    takes off a daily or weekly cycle
doubts.py    what a missing live heap leaves in doubt
life.py      the verdict on one life of a process, from these
falls.py     where memory fell at once, and whether the process was restarted there
rule.py      the verdict on the whole series, from its lives
"""
