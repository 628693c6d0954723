"""An `@arraywise` op against its own body, which NumPy runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

import numpy as np

from opsmith.runtime import dtypes
from opsmith.runtime.core.array_functions import stopping_gradients_by
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.plans.marks import Arraywise
from opsmith.testing.comparing import Array, is_float, widened
from opsmith.testing.derivatives import Evaluate
from opsmith.testing.references import require_reference
from opsmith.testing.trials import Trial, named_outputs
from opsmith.testing.verdicts import Fault


def has_body(op: OpDefinition) -> bool:
    return bool(op.kernels) and isinstance(op.implementation()[0], Arraywise)


def run_body(op: OpDefinition, arguments: Mapping[str, object]) -> object:
    """What the op's binding should return."""
    body, function = op.implementation()
    given = [x.numpy if isinstance(x, DType) else x for x in function.select(dict(arguments))]
    with np.errstate(all="ignore"):
        returned = body(*given)
    outputs = zip(op.outputs, [returned] if len(op.outputs) == 1 else returned, strict=True)
    return op.returned([None if spec.inplace and arguments[spec.inplace] is None else x for spec, x in outputs])


def require_body(trial: Trial, found: Mapping[str, Array], dtype: DType) -> None:
    """The body on float64 is the reference. Where it jumps, as a rounding does, float32 may land on the other side."""
    op = trial.op
    try:
        require_reference(trial, found, lambda **arguments: run_body(op, arguments), dtype)
    except Fault as fault:
        if dtype.compute is not dtypes.float32:
            raise
        try:
            require_reference(trial, found, lambda **arguments: run_body(op, _narrowed(arguments)), dtype)
        except Fault:
            raise fault from None


def _narrowed(arguments: Mapping[str, object]) -> dict[str, object]:
    def narrowed(x: object) -> object:
        if isinstance(x, list):
            return list(map(narrowed, x))
        return x.astype("c8" if x.dtype.kind == "c" else "f4") if isinstance(x, np.ndarray) and is_float(x) else x

    return {name: narrowed(value) for name, value in arguments.items()}


def with_stopped_values_held(trial: Trial) -> Evaluate | None:
    """The body as a function of the inputs, in which `stop_gradient` gives what it does for the trial's own.

    None if the body does not call it.
    """
    held: list[object] = []

    def record(x: object) -> object:
        held.append(_copied(x))
        return x

    def evaluate(stop: Callable[[object], object], inputs: dict[str, Array]) -> dict[str, Array]:
        values = trial.arguments([widened(array) for array in inputs.values()])
        with stopping_gradients_by(stop):
            returned = run_body(trial.op, dict(zip(trial.op.argument_names, values, strict=True)))
        return {name: np.asarray(x) for name, x in named_outputs(trial.op, returned).items()}

    def replay(inputs: dict[str, Array]) -> dict[str, Array]:
        values = map(_copied, held)
        return evaluate(functools.partial(next, values), inputs)

    evaluate(record, trial.inputs())
    return replay if held else None


def _copied(x: object) -> object:
    """The body may go on to write to what it has."""
    return x.copy() if isinstance(x, np.ndarray) else x
