"""What op authors import. The modules inside this package are private."""

from opsmith.runtime import gpu
from opsmith.runtime.autograd import engine as _engine  # noqa: F401 (it gives tensors their `backward`)
from opsmith.runtime.autograd.selected_rows import Rows
from opsmith.runtime.compiler.progress import watch_compiles
from opsmith.runtime.core.array_functions import stop_gradient
from opsmith.runtime.core.errors import KernelCompileError, SerialLoopWarning
from opsmith.runtime.core.meta import (
    UNKNOWN,
    Meta,
    broadcast_shapes,
    normalize_axes,
    normalize_axis,
    shapes_agree,
    sizes_agree,
)
from opsmith.runtime.core.scanning import scan
from opsmith.runtime.dtypes import ALL_DTYPES, ANY_DTYPE, COMPLEX, FLOATS, INEXACT, INTEGERS, NUMBERS, DType
from opsmith.runtime.interpreter.selection import interpret
from opsmith.runtime.planning.context import Context
from opsmith.runtime.plans.buffer import Buffer, Number
from opsmith.runtime.plans.marks import (
    PARTWISE,
    arraywise,
    composite,
    elementwise,
    infer_meta,
    kernel,
    lowering,
    prange,
    view,
)
from opsmith.runtime.plans.plan import PerTensor

__all__ = [
    "ALL_DTYPES",
    "ANY_DTYPE",
    "COMPLEX",
    "FLOATS",
    "INEXACT",
    "INTEGERS",
    "NUMBERS",
    "PARTWISE",
    "UNKNOWN",
    "Buffer",
    "Context",
    "DType",
    "KernelCompileError",
    "Meta",
    "Number",
    "PerTensor",
    "Rows",
    "SerialLoopWarning",
    "arraywise",
    "broadcast_shapes",
    "composite",
    "elementwise",
    "gpu",
    "infer_meta",
    "interpret",
    "kernel",
    "lowering",
    "normalize_axes",
    "normalize_axis",
    "prange",
    "scan",
    "shapes_agree",
    "sizes_agree",
    "stop_gradient",
    "view",
    "watch_compiles",
]
