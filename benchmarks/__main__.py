"""Prints a Markdown table for each suite: medians, and how many times faster opsmith is than the fastest peer."""

from __future__ import annotations

import contextlib
import statistics
from typing import Annotated

import typer

from benchmarks import page
from benchmarks.case import SUITES, cases_of
from benchmarks.harness import Harness, Result


def main(
    suites: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(SUITES)}.")] = None,
    match: Annotated[str, typer.Option(help="Run only the cases whose name holds this text.")] = "",
    rounds: Annotated[int, typer.Option(min=1, help="Turns that each contender takes.")] = 7,
    every_peer: Annotated[bool, typer.Option(help="Show the slower peers too.")] = False,
    record: Annotated[bool, typer.Option(help="Write the rows and their charts into docs/performance.md.")] = False,
) -> None:
    """Time opsmith beside its peers. Run nothing else meanwhile."""
    if unknown := sorted(set(suites or ()) - set(SUITES)):
        raise typer.BadParameter(f"no suite is called {unknown[0]!r}; they are {', '.join(SUITES)}")
    if not any(match in case.name for suite in suites or SUITES for case in cases_of(suite)):
        raise typer.BadParameter(f"no case has {match!r} in its name")
    with contextlib.closing(Harness(rounds)) as harness:
        for suite in suites or SUITES:
            chosen = [(index, case) for index, case in enumerate(cases_of(suite)) if match in case.name]
            if not chosen:
                continue
            print(f"\n### {suite} ({harness.cores} cores, median of {rounds} turns)\n")
            print(page.HEADER, flush=True)
            ratios, rows = [], []
            for index, case in chosen:
                result = harness.run(suite, index, case)
                for name in result.ours:
                    ratios.append(result.ratio(name))
                    rows.append(_row(result, name, every_peer))
                    print(rows[-1], flush=True)
            print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}x")
            if record:
                page.record(suite, rows, whole=not match)


def _row(result: Result, name: str, every_peer: bool) -> str:
    case, ratio = result.case, result.ratio(name)
    show = (lambda size: f"{size / 2**20:.3g} MiB") if case.memory or case.counted else _duration
    label = f"{case.name}, {name.partition(':')[2]}" if case.ours > 1 else case.name
    peers = ", ".join(f"{peer} {show(result.medians[peer])}" for peer in result.peers[: None if every_peer else 1])
    verdict = f"{case.target:.3g}x" + ("" if ratio >= case.target else ", missed") if case.target else "none"
    return f"| {label} | {show(result.medians[name])} | {peers} | {ratio:.2f}x | {verdict} |"


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"


if __name__ == "__main__":
    typer.run(main)
