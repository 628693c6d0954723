"""Train an MLP on scikit-learn's handwritten digits with RMSProp: once eagerly, and once as a program.

The model and the optimizer are the same code both times. The data is the UCI set of E. Alpaydin and C. Kaynak.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from sklearn.datasets import load_digits

import opsmith
from opsmith import nn, static
from opsmith.runtime import watch_compiles

EPOCHS, BATCH, TARGET = 30, 64, 0.95
Array = np.ndarray[Any, Any]
Trainer = tuple[Callable[[Array, Array], float], Callable[[Array], Array]]  # one step, and prediction


def build() -> tuple[nn.Layer, opsmith.optimizer.Optimizer]:
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10))
    return model, opsmith.optimizer.RMSProp(0.002, parameters=model.parameters())


def eagerly() -> Trainer:
    model, optimizer = build()

    def step(images: Array, labels: Array) -> float:
        loss = nn.functional.cross_entropy(model(opsmith.to_tensor(images)), opsmith.to_tensor(labels))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    return step, lambda images: model(opsmith.to_tensor(images)).numpy()


def as_program() -> Trainer:
    train, test, startup = static.Program(), static.Program(), static.Program()
    with static.program_guard(train, startup):
        model, optimizer = build()
        logits = model(static.data("images", [-1, 64], "float32"))
        loss = nn.functional.cross_entropy(logits, static.data("labels", [-1], "int64"))
        optimizer.minimize(loss)
    with static.program_guard(test, startup):
        scores = model(static.data("images", [-1, 64], "float32"))
    executor = static.Executor()
    executor.run(startup)

    def step(images: Array, labels: Array) -> float:
        return float(executor.run(train, {"images": images, "labels": labels}, [loss])[0])

    return step, lambda images: executor.run(test, {"images": images}, [scores])[0]


def main() -> int:
    digits = load_digits()
    images, labels = (digits.data / 16).astype("float32"), digits.target.astype("int64")
    held_out, training = np.split(np.random.default_rng(0).permutation(len(labels)), [360])
    accuracies = []
    columns = TextColumn("{task.description:8}"), BarColumn(), MofNCompleteColumn(), TextColumn("{task.fields[note]}")
    with Progress(*columns) as progress:

        def announce(kernel: str | None) -> None:
            if kernel:
                progress.print(f"compiling {kernel}", style="dim", highlight=False)

        for name, make in (("eager", eagerly), ("program", as_program)):
            task, started = progress.add_task(name, total=EPOCHS, note=""), time.perf_counter()
            with watch_compiles(announce):
                opsmith.seed(0)
                step, predict = make()
                for epoch in range(EPOCHS):
                    order = np.random.default_rng(epoch).permutation(training)
                    batches = np.split(order, range(BATCH, len(order), BATCH))
                    loss = np.mean([step(images[batch], labels[batch]) for batch in batches])
                    progress.update(task, advance=1, note=f"loss {loss:.4f}")
                accuracies.append(np.mean(predict(images[held_out]).argmax(axis=1) == labels[held_out]))
            seconds = time.perf_counter() - started
            progress.print(f"{name}: {accuracies[-1]:.1%} of held-out digits right, in {seconds:.2f} s")
    return 0 if min(accuracies) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
