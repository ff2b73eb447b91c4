"""A forward pass under ModuleTracker is never freed.

Symptom: a loop that counts operations with FlopCounterMode, or tracks modules itself, grows with every batch.
Cause: the tracker puts gradient hooks on each module's inputs and outputs, and they keep the graph alive.
Fix: the tracker removes its hooks on exit.
"""

import torch
from torch.utils.module_tracker import ModuleTracker

model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 64))


def step() -> None:
    with ModuleTracker():
        model(torch.ones(8, 64, requires_grad=True))
