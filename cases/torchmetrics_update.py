"""Updating a metric with predictions that require gradients keeps every batch's graph.

Symptom: a training loop that calls a metric's update grows with every batch.
Cause: update runs with autograd on, so the running sum becomes a graph that reaches back to the first batch.
Fix: update runs with autograd off (Lightning-AI/torchmetrics#902).
"""

import torch
import torchmetrics

model = torch.nn.Linear(4, 1)
error = torchmetrics.MeanSquaredError()


def step() -> None:
    error.update(model(torch.randn(32, 4)), torch.randn(32, 1))
