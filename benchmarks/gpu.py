"""Times opsmith beside PyTorch on a GPU, with the bandwidth that memory-bound work achieves.

The two share a process, since neither keeps the device busy while it is idle. Each figure is the median of several
turns, and a turn is many calls and then one wait for the device.
"""

from __future__ import annotations

import itertools
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, NamedTuple

import typer

import opsmith
from benchmarks.case import Work
from benchmarks.models import CNN, LARGE_MLP, RATE, Model, build
from opsmith.runtime.backend import gpu_backend
from opsmith.runtime.cuda.device import NoGpuError
from opsmith.runtime.cuda.simulator import Simulator

LARGE, SMALL = [1 << 24] * 4, [3900 + size for size in range(200)]
SHARE_OF_COPY = 0.85
TOY = Model("toy", (2, 3), (3, 4, 10))


class Row(NamedTuple):
    """`ours` and `theirs` set up their work. `moved` is the bytes read and written, where those bound it."""

    name: str
    ours: Callable[[], Work]
    theirs: Callable[[Any], Work]
    moved: int = 0
    target: float | None = None
    is_headline: bool = False


def seconds(work: Work, turns: int = 7, least: float = 0.05) -> float:
    def turn(calls: int) -> float:
        started = time.perf_counter()
        for _ in range(calls):
            work()
        gpu_backend().synchronize()  # both libraries use the default stream
        return (time.perf_counter() - started) / calls

    turn(3)  # compiles, and lets an optimizer record its launch
    calls = max(1, round(least / turn(3)))
    return statistics.median(turn(calls) for _ in range(turns))


def _device(torch: Any) -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"  # as it may be in a rehearsal


def _elementwise(name: str, size: int, dtype: str, torch: Any = None) -> Work:
    if torch is None:
        x, y = (opsmith.randn([size]).astype(dtype) for _ in range(2))
    else:
        x, y = (torch.randn(size, device=_device(torch), dtype=getattr(torch, dtype)) for _ in range(2))
    library = torch or opsmith
    return partial(library.add, x, y) if name == "add" else partial(library.nn.functional.gelu, x)


def _optimizer(name: str, sizes: list[int], torch: Any = None) -> Work:
    if torch is None:
        params = [opsmith.randn([size]) for size in sizes]
        for param in params:
            param.stop_gradient, param.grad = False, opsmith.randn(param.shape)
        step: Work = getattr(opsmith.optimizer, name)(RATE, parameters=params).step
        return step
    params = [torch.randn(size, device=_device(torch), requires_grad=True) for size in sizes]
    for param in params:
        param.grad = torch.randn_like(param)
    kind = partial(torch.optim.AdamW, fused=True) if name == "AdamW" else partial(torch.optim.RMSprop, foreach=True)
    step = kind(params, RATE).step
    return step


def _training(model: Model, traced: bool, torch: Any = None) -> Work:
    library = torch or opsmith
    if torch is None:
        net, convert = build(model, opsmith), opsmith.to_tensor
        optimizer = opsmith.optimizer.Adam(RATE, parameters=net.parameters())
    else:
        net, convert = build(model, torch).to(_device(torch)), partial(torch.tensor, device=_device(torch))
        optimizer = torch.optim.Adam(net.parameters(), RATE, fused=True)

    def step(x: Any, y: Any) -> None:
        library.nn.functional.cross_entropy(net(x), y).backward()
        optimizer.step()
        optimizer.zero_grad() if torch else optimizer.clear_grad(False)

    run = opsmith.jit.to_static(step) if traced and not torch else step
    batches = itertools.cycle([tuple(map(convert, batch)) for batch in model.batches()])
    return lambda: run(*next(batches))


def rows(large: list[int], small: list[int], models: tuple[Model, ...]) -> Iterator[Row]:
    size = sum(large)
    for (name, lanes), (dtype, width) in itertools.product(
        (("add", 3), ("gelu", 2)), (("float32", 4), ("bfloat16", 2))
    ):
        work = partial(_elementwise, name, size, dtype)
        yield Row(f"{name}, {size:,} {dtype}", work, work, lanes * width * size, is_headline=name == "add")
    for name, lanes, target in (("AdamW", 7, 1.0), ("RMSProp", 5, 2.0)):
        work = partial(_optimizer, name, large)
        yield Row(f"{name}, {len(large)} x {large[0]:,}", work, work, lanes * 4 * size, target, name == "AdamW")
        work = partial(_optimizer, name, small)
        yield Row(f"{name}, {len(small)} small tensors", work, work, 0, target, name == "AdamW")
    for model, traced in itertools.product(models, (False, True)):
        work = partial(_training, model, traced)
        yield Row(f"{model.label}, {'to_static' if traced else 'eager'}", work, work)


def main(headline: Annotated[bool, typer.Option(help="Time only add and AdamW.")] = False) -> None:
    """Print a Markdown table. Run nothing else on the GPU meanwhile. Without a real GPU, it only rehearses."""
    try:
        opsmith.set_device("gpu")
    except NoGpuError as error:
        sys.exit(str(error))
    import torch

    if isinstance(gpu_backend().device, Simulator):
        chosen = [row for row in rows([8, 8], [3, 5], (TOY,)) if row.is_headline or not headline]
        for row in chosen:
            line(row, seconds(row.ours(), 1, 0), seconds(row.theirs(torch), 1, 0), 1.0)
        print(f"{len(chosen)} rows ran at toy sizes. There is no GPU, and so there are no timings.")
        return
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} cannot use the GPU; install its CUDA build")
    torch.backends.cudnn.benchmark = True
    source = torch.randn(sum(LARGE), device="cuda")
    copying = 2 * source.nbytes / seconds(partial(torch.empty_like(source).copy_, source))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. A copy moves {copying / 1e9:.0f} GB/s.\n")
    chosen = [row for row in rows(LARGE, SMALL, (LARGE_MLP, CNN)) if row.is_headline or not headline]
    sys.exit(0 if print_table(chosen, torch, copying) else 1)


def print_table(chosen: list[Row], torch: Any, copying: float) -> bool:
    """Whether every row ran. One that fails does not stop the others."""
    print("| Work | opsmith | PyTorch | Ratio | GB/s | Share of a copy's |\n|---|--:|--:|---|--:|---|")
    is_whole = True
    for row in chosen:
        try:
            print(line(row, seconds(row.ours()), seconds(row.theirs(torch)), copying), flush=True)
        except Exception as error:
            traceback.print_exc()
            print(f"| {row.name} | failed with {type(error).__name__} | | | | |", flush=True)
            is_whole = False
    return is_whole


def line(row: Row, ours: float, theirs: float, copying: float) -> str:
    ratio, share = theirs / ours, row.moved / ours / copying
    cells = [row.name, f"{ours * 1e6:,.0f} us", f"{theirs * 1e6:,.0f} us"]
    cells.append(f"{ratio:.2f}x" + (f", under {row.target:g}x" if row.target and ratio < row.target else ""))
    missed = f", under {SHARE_OF_COPY:.0%}" * (share < SHARE_OF_COPY)
    cells += [f"{row.moved / ours / 1e9:,.0f}", f"{share:.0%}{missed}"] if row.moved else ["", ""]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    typer.run(main)
