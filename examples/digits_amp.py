"""Train a small residual network on scikit-learn's handwritten digits in mixed precision, beside float32.

The data is the UCI set of E. Alpaydin and C. Kaynak.
"""

from __future__ import annotations

import argparse
import sys
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import opsmith
from opsmith import amp, nn
from opsmith.nn import functional as F

EPOCHS, BATCH, WIDTH = 12, 64, 16


class Block(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.Conv2D(WIDTH, WIDTH, 3, padding=1, bias_attr=False), nn.BatchNorm2D(WIDTH))
            for _ in range(2)
        )

    def forward(self, x: Any) -> Any:
        return F.relu(x + self.second(F.relu(self.first(x))))


def residual_net() -> nn.Layer:
    stem = nn.Conv2D(1, WIDTH, 3, padding=1, bias_attr=False), nn.BatchNorm2D(WIDTH), nn.ReLU()
    return nn.Sequential(*stem, Block(), nn.MaxPool2D(2), Block(), nn.Flatten(), nn.Linear(WIDTH * 4 * 4, 10))


def train(model: nn.Layer, level: str, dtype: str, traced: bool) -> tuple[list[float], float]:
    """The loss of each step, and the share of held-out digits that it then gets right. Level "O0" is float32."""
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype("float32"), digits.target.astype("int64")
    held_out, training = np.split(np.random.default_rng(0).permutation(len(labels)), [517])

    rate = opsmith.optimizer.lr.CosineAnnealingDecay(0.005, EPOCHS)
    optimizer = opsmith.optimizer.AdamW(rate, parameters=model.parameters())
    model, optimizer = amp.decorate(model, optimizer, level, dtype)
    scaler = amp.GradScaler(enable=level != "O0" and dtype == "float16", init_loss_scaling=1024.0)

    def step(x: Any, y: Any) -> Any:
        with amp.auto_cast(level=level, dtype=dtype):
            loss = F.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        return loss

    run, losses = opsmith.jit.to_static(step) if traced else step, []
    for epoch in range(EPOCHS):
        for batch in np.random.default_rng(epoch).permutation(training).reshape(-1, BATCH):
            losses.append(float(run(opsmith.to_tensor(images[batch]), opsmith.to_tensor(labels[batch]))))
        rate.step()
    model.eval()
    with opsmith.no_grad(), amp.auto_cast(level=level, dtype=dtype):
        guesses = model(opsmith.to_tensor(images[held_out])).argmax(axis=1).numpy()
    return losses, float(np.mean(guesses == labels[held_out]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", choices=("O1", "O2"), default="O2")
    parser.add_argument("--dtype", choices=("float16", "bfloat16"), default="float16")
    parser.add_argument("--to-static", action="store_true", help="run each whole step as one program")
    options, accuracies = parser.parse_args(), []
    for level, label in (("O0", "float32"), (options.level, f"{options.level} {options.dtype}")):
        opsmith.seed(0)
        losses, accuracy = train(residual_net(), level, options.dtype, options.to_static)
        print(f"{label:12} loss {losses[0]:.3f} to {losses[-1]:.4f}, {accuracy:.1%} of held-out digits right")
        accuracies.append(accuracy)
    return 0 if accuracies[1] >= accuracies[0] - 0.01 else 1


if __name__ == "__main__":
    sys.exit(main())
