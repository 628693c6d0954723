"""What infer_meta says, against what the op makes."""

from __future__ import annotations

import contextlib
from typing import Any

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import Meta, broadcast_shapes, shapes_agree
from opsmith.runtime.ops.inference import infer, is_per_tensor, members
from opsmith.runtime.plans.marks import Elementwise
from opsmith.testing.cases import Case
from opsmith.testing.verdicts import Check, Fault, authors_line, definition_line, is_deliberate


def _inferred(case: Case, hidden: frozenset[int] = frozenset()) -> list[Any]:
    metas = case.map(lambda draw: Meta((-1 if size in hidden else size for size in draw.shape), draw.dtype))
    return infer(case.op, metas, inplace=case.op.name.endswith("_")).outputs


def require_swept_shape(case: Case) -> None:
    """An elementwise function fills an output of any shape that its inputs broadcast to, so nothing else notices."""
    op = case.op
    kernel, function = op.implementation()
    if not isinstance(kernel, Elementwise) or op.infer_meta is None:
        return
    specs, outputs = {spec.name: spec for spec in op.inputs}, _inferred(case)
    values = dict(zip(op.argument_names, case.map(lambda draw: draw.meta), strict=True))
    for index, member in enumerate(members(op, values)):
        swept = [(specs[name], member[name]) for name in function.parameters if name in specs and member[name]]
        shapes = [meta.shape for spec, meta in swept if not is_per_tensor(spec, meta)]
        with contextlib.suppress(ValueError):  # planning reports inputs that do not broadcast
            shape = broadcast_shapes(*shapes)
            for spec, output in zip(op.outputs, outputs, strict=True):
                meta = output[index] if isinstance(output, list) else output
                is_scalar = spec.inplace and specs[spec.inplace].scalar
                if shapes and meta and meta.shape != shape and not is_scalar:
                    message = f"infer_meta gives {meta} for {spec.name}, but the inputs broadcast to {list(shape)}"
                    raise Fault(Check.SHAPES, message, definition_line(op, of_infer_meta=True))


def require_unknown_sizes(case: Case) -> None:
    """With a size of -1, infer_meta may refuse or answer -1, but must not give a size that turns out wrong."""
    op, real = case.op, _inferred(case)
    sizes = sorted({size for draw in case.draws() for size in draw.shape if size > 1})
    for hidden in dict.fromkeys([*(frozenset([size]) for size in sizes), frozenset(sizes)]):
        when = f"with -1 (unknown) in place of the size {' and '.join(map(str, sorted(hidden)))}"
        try:
            outputs = _inferred(case, hidden)
        except Exception as error:
            if is_deliberate(error):
                continue
            raise Fault(Check.SHAPES, f"{when}, infer_meta fails: {error}", authors_line(error)) from None
        for spec, vague, exact in zip(op.outputs, outputs, real, strict=True):
            for a, b in zip(flatten([vague]), flatten([exact]), strict=False):
                if a and b and not (a.dtype is b.dtype and shapes_agree(a.shape, b.shape)):
                    message = f"{when}, infer_meta gives {a} for {spec.name}, which turns out to be {b}"
                    raise Fault(Check.SHAPES, message, definition_line(op, of_infer_meta=True))
