"""Whether every flag is set."""

from __future__ import annotations

from typing import Any

from opsmith.runtime import Buffer, Context, kernel, prange


def all_set(ctx: Context, flags: Buffer, out: Buffer) -> None:
    ctx.fill(out, True)
    ctx.launch(_clear_unless_all, flags, out, out=out)


@kernel(backend="cuda", dtypes="bool", check_bounds=False)
def _clear_unless_all(flags: Any, old: Any, out: Any) -> None:
    for i in prange(len(flags)):
        if not flags[i]:
            out[0] = False  # every thread that writes agrees, so their order does not matter
            break
