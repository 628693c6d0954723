"""Runs a function written in NumPy on opsmith's tensors, or on a program's values.

The function sees `Array`s, which turn each NumPy call into calls of built-in ops. `table.py` lists those calls.
"""

from opsmith.arraywise import (  # noqa: F401 - each adds its functions to the table
    binary_formats,
    creation,
    elementwise,
    indexing,
    joining,
    loops,
    numbers,
    padding,
    products,
    protocols,
    reductions,
    scans,
    shapes,
    sorting,
    statistics,
    taking,
    ufuncs,
)
from opsmith.arraywise.array import TracedNumber
from opsmith.arraywise.body import call_body
from opsmith.arraywise.errors import NeedsValue, TraceError
from opsmith.arraywise.unknown_sizes import explore

__all__ = ["NeedsValue", "TraceError", "TracedNumber", "call_body", "explore"]
