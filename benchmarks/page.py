"""Keeps the tables of docs/performance.md, and draws the chart above each from it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
HEADER = "| Work | opsmith | Fastest peer | Ratio | Target |\n|---|--:|---|--:|---|"
TABLE = re.compile(rf"\(charts/(\w+)\.svg\)\n\n{re.escape(HEADER)}\n((?:\|.*\n)*)")
_MET, _MISSED, _UNTARGETED = "#2a7f62", "#c8462f", "#8a8f98"


def cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip().strip("|").split("|")]


def record(suite: str, rows: Iterable[str], *, whole: bool, page: Path = PAGE) -> None:
    """Put these rows in the suite's table. Unless they are the `whole` of it, its other rows stay."""
    text = page.read_text()
    table = next((found for found in TABLE.finditer(text) if found[1] == suite), None)
    if table is None:
        raise LookupError(f"{page} has no table under a chart called {suite}.svg")
    merged = list({cells(row)[0]: row for row in (*(() if whole else table[2].splitlines()), *rows)}.values())
    page.write_text(text[: table.start(2)] + "".join(row + "\n" for row in merged) + text[table.end(2) :])
    _draw(list(map(cells, merged)), page.parent / "charts" / f"{suite}.svg")


def _draw(rows: list[list[str]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    labels, _, _, shown, verdicts = zip(*rows, strict=True)
    ratios = [float(ratio.removesuffix("x")) for ratio in shown]
    targets = {at: float(text.partition("x")[0]) for at, text in enumerate(verdicts) if text != "none"}
    colours = [_UNTARGETED if text == "none" else _MISSED if "missed" in text else _MET for text in verdicts]
    # Text stays text, and the ids stay the same, so that a chart is small and its changes can be read.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "opsmith", "font.size": 9}):
        figure = Figure((9, 0.7 + 0.22 * len(rows)), layout="constrained")
        axes = figure.subplots()
        axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, height=0.65, color=colours)
        axes.scatter(list(targets.values()), list(targets), marker="|", s=130, color="black")
        axes.axvline(1, color=_UNTARGETED, linewidth=0.8)
        axes.set_xscale("log", base=2)
        ends = [1, *ratios, *targets.values()]
        axes.set(xlim=(min(ends) / 1.2, max(ends) * 1.2), ylim=(len(rows) - 0.4, -0.6))
        axes.set_xlabel("the peer's figure over opsmith's; | is the target")
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_yticks(range(len(rows)), labels)
        axes.secondary_yaxis("right").set_yticks(range(len(rows)), shown)
        for each in (axes, *axes.child_axes):
            each.tick_params(axis="y", length=0)
            each.spines[["top", "left", "right"]].set_visible(False)
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
