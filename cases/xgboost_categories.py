"""A DMatrix that is made from a DataFrame with categories leaks.

Symptom: a service that predicts from DataFrames with categorical columns grows with every request.
Cause: the buffers that describe each such column are appended to a list that belongs to the class, not to the instance.
Fix: each converted frame has a list of its own (dmlc/xgboost#11961).
"""

import pandas as pd
import xgboost

shops = [f"shop number {number}" for number in range(200)]
frame = pd.DataFrame({"shop": pd.Categorical(shops)})


def step() -> None:
    xgboost.DMatrix(frame, enable_categorical=True, nthread=1)
