"""`math` on floats and sizes that are not known yet. On ordinary numbers it is `math` itself."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from opsmith.arraywise.array import Array, TracedNumber, apply, as_array
from opsmith.arraywise.errors import TraceError
from opsmith.arraywise.table import Section
from opsmith.arraywise.terms import Op, Source
from opsmith.arraywise.ufuncs import call
from opsmith.generated import _C_ops

implements = Section("On numbers")
_AS_IN_NUMPY = (
    "sqrt exp expm1 log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh pow fabs radians degrees"
)


def _trace(name: str, formula: Op, dtype: type = float) -> None:
    original: Callable[..., object] = getattr(math, name)

    @implements(original)
    def traced(*numbers: object) -> object:
        if any(isinstance(x, Array) and x.term.source is Source.DATA for x in numbers):
            raise TraceError(f"math.{name} takes a number, not an array; use NumPy's function for it")
        if any(isinstance(x, Array) for x in numbers):
            return original(*(float(as_array(x)) for x in numbers))
        return TracedNumber(as_array(formula(*(as_array(x).to(float) for x in numbers))).to(dtype).term)


for _name in _AS_IN_NUMPY.split():
    _trace(_name, getattr(np, _name))
_trace("erf", lambda x: apply(_C_ops.erf, x))
_trace("log", lambda x, base=None: call(np.log, x) if base is None else call(np.log, x) / call(np.log, base))
_trace("floor", np.floor, int)
_trace("ceil", np.ceil, int)
