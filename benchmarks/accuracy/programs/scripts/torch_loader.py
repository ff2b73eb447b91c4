"""A torch training loop, fed by a DataLoader whose two workers start anew in each epoch.

With --leak, the running loss adds up tensors and not numbers, and so keeps the graph of every batch.
The data set is two tensors, so the workers copy none of it.
"""

import itertools
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

LEAK = "--leak" in sys.argv


def main() -> None:
    torch.manual_seed(0)
    images = torch.randn(20_000, 1, 16, 16)
    labels = images.flatten(1)[:, :10].argmax(dim=1)
    loader = DataLoader(TensorDataset(images, labels), batch_size=64, shuffle=True, num_workers=2)
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8 * 7 * 7, 10))
    optimizer = torch.optim.Adam(model.parameters())
    total = 0.0
    for epoch in itertools.count(1):
        for batch, expected in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(batch), expected)
            loss.backward()
            optimizer.step()
            total += loss if LEAK else loss.item()
        print(f"epoch {epoch}: mean loss so far {total / epoch / len(loader):.4f}")


if __name__ == "__main__":
    main()
