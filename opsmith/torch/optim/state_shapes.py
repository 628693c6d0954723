"""Finds the shapes that an optimizer op gives its state, such as one number for each row of the parameter."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import Meta, Shape
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.inference import infer
from opsmith.runtime.plans.marks import Arraywise


def state_shapes(
    op: OpDefinition, known: Mapping[str, Meta], unknown: Sequence[str], attributes: Sequence[object]
) -> dict[str, Shape]:
    """Shapes for the `unknown` inputs that the op gives back unchanged, as it does the `known` ones that it writes.

    State that starts as one element is broadcast by a body's arithmetic to the least shape that it needs. An
    infer_meta may only hand on what it is given, so for it the parameter's shape is the first guess.
    """
    param, kernel = known["param"], op.implementation()[0]
    least = [(1,) * rank for rank in range(param.ndim + 1)]
    is_traced = isinstance(kernel, Arraywise) and op.infer_meta is None
    for guess in least if is_traced else ():
        with contextlib.suppress(ValueError, TypeError, IndexError):
            return _settled(op, known, dict.fromkeys(unknown, guess), attributes)
    try:
        return _settled(op, known, dict.fromkeys(unknown, param.shape), attributes)
    except (ValueError, IndexError) as error:
        error.add_note(f"If {' or '.join(unknown)} has a shape of its own, make it with a function in `initial`.")
        raise


def _settled(
    op: OpDefinition, known: Mapping[str, Meta], shapes: dict[str, Shape], attributes: Sequence[object]
) -> dict[str, Shape]:
    for _ in range(len(shapes) + 1):  # one piece of state may take its shape from another
        metas = {name: Meta(shape, known["param"].dtype.compute) for name, shape in shapes.items()} | dict(known)
        inputs = [[metas[x.name]] if x.is_list and x.name in metas else metas.get(x.name) for x in op.inputs]
        outputs = infer(op, [*inputs, *attributes], inplace=False).outputs
        pairs = zip(op.outputs, outputs, strict=True)
        written = {spec.inplace: flatten([meta])[0].shape for spec, meta in pairs if spec.inplace in metas and meta}
        if all(shape == metas[name].shape for name, shape in written.items()):
            return shapes
        shapes = {name: written.get(name, shape) for name, shape in shapes.items()}
    changed = next(name for name, shape in written.items() if shape != metas[name].shape)
    raise ValueError(
        f"{op.name}: it turns {changed!r} of shape {list(metas[changed].shape)} into {list(written[changed])}"
    )
