"""Train a small convolutional network on scikit-learn's handwritten digits, and plot its loss.

The data is the UCI set of E. Alpaydin and C. Kaynak.
"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from sklearn.datasets import load_digits

import opsmith
from opsmith import nn
from opsmith.runtime import watch_compiles

EPOCHS, BATCH, TARGET = 15, 64, 0.95


def build() -> nn.Layer:
    return nn.Sequential(
        nn.Conv2D(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.Conv2D(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.Flatten(),
        nn.Linear(32 * 2 * 2, 10),
    )


def plot(training: list[float], held_out: list[float], path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")  # without pyplot, Agg draws it and no display is needed
    axes = figure.subplots()
    axes.plot(np.linspace(0, EPOCHS, len(training) + 1)[1:], training, linewidth=0.8, label="training batches")
    axes.plot(range(1, EPOCHS + 1), held_out, marker="o", label="held out")
    axes.set(title="A CNN on the digits", xlabel="epoch", ylabel="cross entropy", yscale="log")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("build/digits_cnn.png"), help="where to save the loss plot")
    path = parser.parse_args().plot

    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype("float32"), digits.target.astype("int64")
    held_out, training = np.split(np.random.default_rng(0).permutation(len(labels)), [360])
    losses, held_out_losses = [], []
    columns = TextColumn("{task.description:8}"), BarColumn(), MofNCompleteColumn(), TextColumn("{task.fields[note]}")
    with Progress(*columns) as progress:

        def announce(kernel: str | None) -> None:
            if kernel:
                progress.print(f"compiling {kernel}", style="dim", highlight=False)

        task, started = progress.add_task("epochs", total=EPOCHS, note=""), time.perf_counter()
        with watch_compiles(announce):
            opsmith.seed(0)
            model = build()
            optimizer = opsmith.optimizer.AdamW(0.005, parameters=model.parameters())
            for epoch in range(EPOCHS):
                order = np.random.default_rng(epoch).permutation(training)
                for batch in np.split(order, range(BATCH, len(order), BATCH)):
                    logits = model(opsmith.to_tensor(images[batch]))
                    loss = nn.functional.cross_entropy(logits, opsmith.to_tensor(labels[batch]))
                    loss.backward()
                    optimizer.step()
                    optimizer.clear_grad()
                    losses.append(float(loss))
                with opsmith.no_grad():
                    logits = model(opsmith.to_tensor(images[held_out]))
                held_out_losses.append(float(nn.functional.cross_entropy(logits, opsmith.to_tensor(labels[held_out]))))
                accuracy = np.mean(logits.numpy().argmax(axis=1) == labels[held_out])
                progress.update(task, advance=1, note=f"held out: loss {held_out_losses[-1]:.4f}, {accuracy:.1%} right")
    print(f"{accuracy:.1%} of held-out digits right, in {time.perf_counter() - started:.2f} s")
    plot(losses, held_out_losses, path)
    print(f"saved the loss plot to {path}")
    return 0 if accuracy >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
