"""Everything that rewritten code calls."""
# ruff: noqa: F401

from opsmith.jit.conversion.branches import (
    branch,
    catching,
    caught,
    chain,
    check,
    choose,
    junction,
    known,
    negation,
    truth,
)
from opsmith.jit.conversion.calls import call
from opsmith.jit.conversion.frames import Frame
from opsmith.jit.conversion.host import Field, printable, raising, text
from opsmith.jit.conversion.loops import for_loop, while_loop
from opsmith.jit.conversion.protocols import Managed, binary, iterable, matched, unary, unpacked
from opsmith.jit.conversion.references import Attribute, Item, Variable, imported, local, reached, updater

Slice = slice
