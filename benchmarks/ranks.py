"""Times a training step of the CNN on one rank and on two, with one thread a rank. Run nothing else meanwhile."""

from __future__ import annotations

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import opsmith
from benchmarks import page
from benchmarks.models import CNN, RATE, build
from opsmith import distributed as dist

TARGET = 1.7


def main(
    rounds: Annotated[int, typer.Option(min=1, help="Turns that each number of ranks takes.")] = 5,
    steps: Annotated[int, typer.Option(min=1, help="Timed steps in a turn.")] = 200,
    record: Annotated[bool, typer.Option(help="Write the row and its chart into docs/performance.md.")] = False,
    as_rank: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """The ranks split each batch, so both jobs do the same work."""
    if as_rank:
        _train(steps)
        return
    turns = [(_launch(1, steps), _launch(2, steps)) for _ in range(rounds)]
    one, two = map(statistics.median, zip(*turns, strict=True))
    verdict = f"{TARGET}x" + ("" if one / two >= TARGET else ", missed")
    times = f"{two * 1e3:.3g} ms | one rank {one * 1e3:.3g} ms"
    row = f"| {CNN.label}, two ranks | {times} | {one / two:.2f}x | {verdict} |"
    print(f"\n### ranks (median of {rounds} turns)\n", page.HEADER, row, sep="\n")
    if record:
        page.record("ranks", [row], whole=True)


def _launch(ranks: int, steps: int) -> float:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "benchmarks.ranks", "--as-rank", f"--steps={steps}"]
    return float(subprocess.check_output(command, env=os.environ | {"OPSMITH_NUM_THREADS": "1"}))


def _train(steps: int) -> None:
    dist.init_parallel_env()
    rank, ranks = dist.get_rank(), dist.get_world_size()
    net = opsmith.DataParallel(build(CNN, opsmith))
    optimizer = opsmith.optimizer.Adam(RATE, parameters=net.parameters())
    batches = [[opsmith.to_tensor(np.split(array, ranks)[rank]) for array in batch] for batch in CNN.batches()]
    times = []
    for x, y in itertools.islice(itertools.cycle(batches), 10 + steps):  # the first ten compile and warm up
        start = time.perf_counter()
        opsmith.nn.functional.cross_entropy(net(x), y).backward()
        optimizer.step()
        optimizer.clear_grad(False)
        times.append(time.perf_counter() - start)
    if rank == 0:
        print(statistics.median(times[-steps:]))


if __name__ == "__main__":
    typer.run(main)
