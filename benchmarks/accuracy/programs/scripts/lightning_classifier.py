"""A Lightning classifier that is validated and saved after each epoch.

With --leak, the validation outputs are not cleared when their epoch ends.
The CSV logger empties its rows at each flush, and only the last checkpoint is kept, on disk.
"""

import sys
import tempfile

import lightning
import torch
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

LEAK = "--leak" in sys.argv


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 20))
        self.outputs: list[tuple[torch.Tensor, torch.Tensor]] = []

    def training_step(self, batch: list[torch.Tensor], index: int) -> torch.Tensor:
        loss = nn.functional.cross_entropy(self.network(batch[0]), batch[1])
        self.log("loss", loss)
        return loss

    def validation_step(self, batch: list[torch.Tensor], index: int) -> None:
        self.outputs.append((self.network(batch[0]), batch[1]))

    def on_validation_epoch_end(self) -> None:
        hits = torch.cat([logits.argmax(dim=1) == labels for logits, labels in self.outputs])
        self.log("accuracy", hits.float().mean())
        if not LEAK:
            self.outputs.clear()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


def loader(rows: int, shuffle: bool) -> DataLoader:
    features = torch.randn(rows, 64)
    return DataLoader(TensorDataset(features, features[:, :20].argmax(dim=1)), batch_size=64, shuffle=shuffle)


if __name__ == "__main__":
    lightning.seed_everything(0)
    with tempfile.TemporaryDirectory() as folder:
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=-1, logger=CSVLogger(folder), enable_progress_bar=False
        )
        trainer.fit(Classifier(), loader(40_000, shuffle=True), loader(8000, shuffle=False))
