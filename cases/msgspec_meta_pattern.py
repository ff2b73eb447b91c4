"""Meta(pattern=...) keeps its compiled pattern.

Symptom: a service that builds constraints from each tenant's settings grows with every new pattern.
Cause: Meta adds a reference to the compiled pattern, which it already owns.
Fix: the pattern is stored without that reference (jcrist/msgspec#899).
"""

import itertools

import msgspec

tenants = itertools.count(1_000_000)


def step() -> None:
    msgspec.Meta(pattern=f"^tenant-{next(tenants)}-[a-z]+$")
