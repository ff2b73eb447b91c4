"""Every command that sh runs leaves a descriptor open.

Symptom: a long job ends with "Too many open files".
Cause: sh 1.12.0 does not close one of the descriptors that it opens for a command.
Fix: sh 1.12.3.
"""

import sh

true = sh.Command("true")


def step() -> None:
    true()
