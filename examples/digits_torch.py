"""Train an ordinary PyTorch model with the activation and the optimizer that torch_ops/ defines.

It needs the `torch` extra. The data is the UCI set of handwritten digits of E. Alpaydin and C. Kaynak.
"""

from __future__ import annotations

import importlib
import subprocess
import sys
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

import opsmith.torch

EPOCHS, BATCH, TARGET = 20, 64, 0.95


class Snake(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.torch_ops.snake(x, a=2.0)


def main() -> int:
    subprocess.run([sys.executable, "-m", "opsmith", "gen", Path(__file__).with_name("torch_ops")], check=True)
    opsmith.torch.register("torch_ops")
    Lion = opsmith.torch.optim.from_op(importlib.import_module("torch_ops.generated._C_ops").lion_)

    torch.manual_seed(0)
    digits = load_digits()
    images, labels = torch.tensor(digits.data / 16, dtype=torch.float32), torch.tensor(digits.target)
    held_out, training = torch.randperm(len(labels)).tensor_split([360])
    model = nn.Sequential(nn.Linear(64, 128), Snake(), nn.Linear(128, 128), Snake(), nn.Linear(128, 10))
    optimizer = Lion(model.parameters(), lr=1e-3, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in training[torch.randperm(len(training))].split(BATCH):
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            optimizer.zero_grad()
        schedule.step()
    with torch.no_grad():
        accuracy = (model(images[held_out]).argmax(1) == labels[held_out]).float().mean().item()
    print(f"{accuracy:.1%} of held-out digits right")
    return 0 if accuracy >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
