"""Train a small transformer to predict the next character of a text, print what it writes, and plot its loss.

The default text is the reference for Python's `help()`, which comes with the standard library.
"""

from __future__ import annotations

import argparse
import re
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

import opsmith
from opsmith import io, nn
from opsmith.runtime import watch_compiles

CONTEXT, WIDTH, HEADS, LAYERS, BATCH = 48, 96, 4, 2, 24
Array = np.ndarray[Any, Any]


class Windows(io.Dataset[tuple[Array, Array]]):
    """Each stretch of the text, and the same stretch one character on."""

    def __init__(self, ids: Array) -> None:
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids) - CONTEXT

    def __getitem__(self, start: int) -> tuple[Array, Array]:
        return self.ids[start : start + CONTEXT], self.ids[start + 1 : start + CONTEXT + 1]


class Model(nn.Layer):
    def __init__(self, characters: int) -> None:
        super().__init__()
        self.characters, self.places = nn.Embedding(characters, WIDTH), self.create_parameter([CONTEXT, WIDTH])
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 3 * WIDTH, 0.0, "gelu", normalize_before=True)
        self.encoder, self.head = (
            nn.TransformerEncoder(layer, LAYERS, nn.LayerNorm(WIDTH)),
            nn.Linear(WIDTH, characters),
        )
        self.register_buffer("earlier", opsmith.to_tensor(np.tri(CONTEXT, dtype=bool)), persistable=False)

    def forward(self, ids: Any) -> Any:
        return self.head(self.encoder(self.characters(ids) + self.places, self.earlier))


def write(model: Model, start: Array, count: int, temperature: float = 0.7) -> list[int]:
    """Continue CONTEXT characters by `count` more."""
    ids = start.tolist()
    for _ in range(count):
        logits = model(opsmith.to_tensor([ids[-CONTEXT:]]))[0, -1]
        ids.append(opsmith.multinomial(nn.functional.softmax(logits / temperature)).item())
    return ids[CONTEXT:]


def plot(losses: list[float], held_out: float, guessing: float, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")  # with no pyplot, Agg draws it and no display is needed
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses, linewidth=0.8, label="training batches")
    axes.plot(len(losses), held_out, "o", label=f"held-out text ({held_out:.2f})")
    axes.axhline(guessing, color="grey", linestyle="--", label=f"guessing by frequency ({guessing:.2f})")
    axes.set(title="A character-level transformer", xlabel="step", ylabel="cross entropy (nats a character)")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def read_options() -> tuple[str, int, Path]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file to learn from")
    parser.add_argument("--steps", type=int, default=800, help="batches to train on (default: %(default)s)")
    parser.add_argument("--plot", type=Path, default="build/char_transformer.png", help="default: %(default)s")
    options = parser.parse_args()
    try:
        text = options.text.read_text("utf-8") if options.text else re.sub(r"\s+", " ", " ".join(topics.values()))
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {options.text}: {error}")
    if len(text) < 20 * CONTEXT or options.steps < 1:
        parser.error(f"it takes at least one step, and a text of at least {20 * CONTEXT} characters")
    return text, options.steps, options.plot


def main() -> int:
    text, steps, path = read_options()
    alphabet, ids, counts = np.unique(list(text), return_inverse=True, return_counts=True)
    guessing = -np.sum(counts * np.log(counts / len(ids))) / len(ids)
    held_out, training = map(Windows, np.split(ids, [len(ids) // 10]))

    def batches(data: Windows, count: int) -> io.DataLoader:
        order = io.RandomSampler(data, replacement=True, num_samples=count * BATCH)
        return io.DataLoader(data, batch_sampler=io.BatchSampler(sampler=order, batch_size=BATCH))

    columns = TextColumn("{task.description:8}"), BarColumn(), MofNCompleteColumn(), TextColumn("{task.fields[note]}")
    with Progress(*columns) as progress:

        def announce(kernel: str | None) -> None:
            if kernel:
                progress.print(f"compiling {kernel}", style="dim", highlight=False)

        task, started, losses = progress.add_task("training", total=steps, note=""), time.perf_counter(), []
        with watch_compiles(announce):
            opsmith.seed(0)
            model, loss_of = Model(len(alphabet)), nn.CrossEntropyLoss()
            rate = opsmith.optimizer.lr.CosineAnnealingDecay(0.005, steps)
            clip = nn.ClipGradByGlobalNorm(1.0)
            optimizer = opsmith.optimizer.AdamW(rate, parameters=model.parameters(), grad_clip=clip)
            for inputs, targets in batches(training, steps):
                loss = loss_of(model(inputs), targets)
                loss.backward()
                optimizer.step()
                optimizer.clear_grad()
                rate.step()
                losses.append(float(loss))
                progress.update(task, advance=1, note=f"loss {np.mean(losses[-20:]):.3f}")
            seconds = time.perf_counter() - started
            model.eval()
            with opsmith.no_grad():
                score = float(np.mean([float(loss_of(model(x), y)) for x, y in batches(held_out, 20)]))
                sample = "".join(alphabet[write(model, held_out[0][0], 400)])
    plot(losses, score, guessing, path)
    print(f"\n{text[:CONTEXT]}|{sample}\n")
    print(f"held-out loss {score:.2f}, against {guessing:.2f} for guessing by frequency, after {seconds:.1f} s")
    print(f"the loss plot is {path}")
    return 0 if score < guessing else 1


if __name__ == "__main__":
    sys.exit(main())
