"""PyTorch Lightning records an event for every backward pass.

Symptom: training grows by a little with every batch, for as long as it runs.
Cause: the debugger that is meant for Lightning's own tests appends to its list of events even when it is switched off.
Fix: events are recorded only when it is on (Lightning-AI/pytorch-lightning#7875).
"""

from typing import Callable

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader


class Regression(pl.LightningModule):
    def __init__(self, tick: Callable[[], None]) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.tick = tick

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return self.layer(batch)

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> dict:
        self.tick()
        return {"loss": self(batch).pow(2).mean()}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)


def run(tick: Callable[[], None]) -> None:
    trainer = pl.Trainer(max_epochs=10**6, logger=False, checkpoint_callback=False, progress_bar_refresh_rate=0)
    trainer.fit(Regression(tick), DataLoader(torch.randn(50, 4)))
