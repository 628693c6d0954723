"""Prints the table as docs/arraywise.md shows it."""

from __future__ import annotations

import textwrap
from collections import defaultdict

from opsmith.arraywise.table import TABLE, name_of


def markdown() -> str:
    sections: dict[str, set[str]] = defaultdict(set)
    for original, entry in TABLE.items():
        if "__" not in (name := name_of(original)):
            sections[entry.section.title].add(name.replace("ndarray.", "x.").removeprefix("np."))
    items = (f"- **{title}:** `{'`, `'.join(sorted(names))}`" for title, names in sorted(sections.items()))
    return "\n".join(textwrap.fill(item, 120, subsequent_indent="  ") for item in items)


if __name__ == "__main__":
    print(markdown())
