"""An ID selector that is assigned to faiss's SearchParameters is never freed.

Symptom: a service that filters each search by its own set of IDs grows by every set.
Cause: SWIG's setter takes the selector away from Python, and the C++ parameters only borrow it, so nothing deletes it.
Fix: assignment leaves the selector with Python (facebookresearch/faiss#5208).
"""

import faiss
import numpy as np

allowed = np.arange(200, dtype=np.int64)


def step() -> None:
    selector = faiss.IDSelectorBatch(allowed)
    parameters = faiss.SearchParameters()
    parameters.sel = selector
