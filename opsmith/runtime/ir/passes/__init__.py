"""Rewrites that make a program faster and leave its results alone. Each changes the program that it is given.

A pass asks an op for its traits and effects, and never for its name.
"""

from __future__ import annotations

from collections.abc import Callable

from opsmith.runtime.ir.core import Program
from opsmith.runtime.ir.passes.channels_last import move_channels_last
from opsmith.runtime.ir.passes.epilogue import fuse_epilogues
from opsmith.runtime.ir.passes.folding import fold_constants
from opsmith.runtime.ir.passes.grouping import group_updates
from opsmith.runtime.ir.passes.simplify import (
    eliminate_common_subexpressions,
    eliminate_dead_code,
    forget_buffers,
    remove_identities,
)
from opsmith.runtime.ir.passes.weights import mark_steady_weights

__all__ = [
    "PIPELINE",
    "eliminate_common_subexpressions",
    "eliminate_dead_code",
    "fold_constants",
    "forget_buffers",
    "fuse_epilogues",
    "group_updates",
    "mark_steady_weights",
    "move_channels_last",
    "remove_identities",
]

Pass = Callable[[Program], None]
PIPELINE: tuple[Pass, ...] = (
    forget_buffers,
    remove_identities,
    eliminate_dead_code,
    fold_constants,
    eliminate_common_subexpressions,
    eliminate_dead_code,
    mark_steady_weights,
    move_channels_last,
    fuse_epilogues,
    group_updates,
)
