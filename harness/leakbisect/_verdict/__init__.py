"""Pure: a series in, a verdict out. The rule is lists of named clauses, to be read in this order:

burden.py    how much a run has to show
trend.py     the shape of one meter's readings
phases.py    where they change their ways, and what they settle into
metered.py   one meter of one process, and shapes.py what it does
signals.py   those of a whole series
clauses.py   the verdict on a resource, from its signals
endings.py   how the way a run ended overrules that
causes.py    what accounts for growth that is no leak, from buffers.py, copies.py, fragmentation.py and recycling.py
rule.py      the verdict on a run, from all of these, with processes.py for its rows
stopping.py  whether a run has seen enough
observed/    the same rule for a series that is seen only from outside: a log, or a process that is watched

Every number that they use is in a thresholds.py, with its reason.
"""
