"""The way from inference and lowering to the tracer of `@arraywise` bodies, which builds programs and so lies above."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.dtypes import DType
from opsmith.runtime.plans.buffer import Buffer
from opsmith.runtime.plans.marks import Arraywise

if TYPE_CHECKING:
    from opsmith.runtime.ops.definition import OpDefinition
    from opsmith.runtime.planning.context import Context

Metas: TypeAlias = Meta | list[Meta] | None
Buffers: TypeAlias = Buffer | list[Buffer] | None


class Tracer(Protocol):
    """`values` has an op's arguments by name. A lowered result is new memory, in the dtype that was computed in."""

    def infer_outputs(self, op: OpDefinition, values: Mapping[str, object], dtype: DType) -> list[Metas]: ...

    def lower_op(self, context: Context, op: OpDefinition, values: Mapping[str, object]) -> list[Buffers]: ...

    def lower_body(self, context: Context, body: Arraywise, arguments: Sequence[object]) -> list[Buffers]: ...


@functools.cache
def tracer() -> Tracer:
    return importlib.import_module("opsmith.runtime.ir.arraywise")
