"""pandas.read_csv grows with every file.

Symptom: reading a small CSV again and again takes hundreds of kB more each time.
Cause: pandas 2.2.0 never frees its C parser's buffers. They pin the freed heap around them, so the
resident size grows far faster than the bytes in use. Its neighbours keep one small object per call.
Fix: pandas 2.2.1.
"""

import io

import pandas as pd

TEXT = "a,b,c,d\n" + "1,2,3,4\n" * 2000


def step() -> None:
    pd.read_csv(io.StringIO(TEXT))
