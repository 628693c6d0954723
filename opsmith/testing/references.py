"""An op's results against a reference, which is a NumPy function that states its formula."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.codegen.errors import UsageError
from opsmith.runtime.dtypes import DType
from opsmith.runtime.ops.definition import OpDefinition, Output
from opsmith.testing.comparing import Array, is_float, require_close, rounding_allowance, widened
from opsmith.testing.trials import Trial, returned_outputs
from opsmith.testing.verdicts import Check, Fault, authors_line

Reference = Callable[..., object]


def validate_references(references: Mapping[str, object], ops: Sequence[OpDefinition]) -> None:
    names = {op.name for op in ops}
    for name, reference in references.items():
        if name not in names:
            raise UsageError(f"there is a reference for {name!r}, which is not among the ops to check")
        if not callable(reference):
            raise UsageError(f"the reference for {name} must be a function, got {type(reference).__name__}")


def call_reference(function: Reference, op: OpDefinition, arguments: Mapping[str, object], *first: object) -> object:
    """A Python function gets those of the op's arguments that it names. Any other, as a ufunc, gets the inputs."""
    values = list(arguments.values())
    with np.errstate(all="ignore"):
        if not isinstance(function, types.FunctionType):
            return function(*first, *values[: len(op.inputs)])
        parameters = list(inspect.signature(function).parameters.values())[len(first) :]
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return function(*first, **arguments)
        names = [p.name for p in parameters if p.name in arguments or p.default is p.empty]
        if arguments.keys() >= set(names):
            return function(*first, **{name: arguments[name] for name in names})
        return function(*first, *values[: len(names)])


def paired_outputs(
    op: OpDefinition, found: Mapping[str, Array], answer: object
) -> Iterator[tuple[Output, str, Array, Array]]:
    """Each result with its name and what a reference's answer expects of it, unless that is `...` or left out."""
    outputs = returned_outputs(op)
    for spec, expected in zip(outputs, answer_by_output(outputs, answer), strict=True):
        if expected is ...:
            continue
        names = [name for name in found if name.partition("[")[0] == spec.name]
        items = [] if expected is None else list(expected) if spec.is_list else [expected]
        if len(names) != len(items):
            counts = f"the op gives {len(names)} and the reference {len(items)}"
            raise Fault(Check.REFERENCE, f"the number of tensors in {spec.name} differs: {counts}")
        for name, item in zip(names, items, strict=True):
            yield spec, name, found[name], np.asarray(item)


def answer_by_output(outputs: Sequence[Output], answer: object) -> Sequence[Any]:
    names = [output.name for output in outputs]
    if isinstance(answer, dict):
        if unknown := [key for key in answer if key not in names]:
            raise Fault(Check.REFERENCE, f"the reference gives {unknown[0]!r}, but the outputs are {', '.join(names)}")
        return [answer.get(name, ...) for name in names]
    if len(names) == 1:
        return [answer]
    if not isinstance(answer, (tuple, list)) or len(answer) != len(names):
        raise Fault(Check.REFERENCE, f"the reference must return a tuple of {', '.join(names)}, or a dict of them")
    return answer


def require_reference(trial: Trial, found: Mapping[str, Array], reference: Reference, dtype: DType) -> None:
    """The reference gets floats as float64, and the results must match it to the precision of `dtype`."""
    op = trial.op
    values = trial.arguments([widened(array) for array in trial.inputs().values()])
    try:
        answer = call_reference(reference, op, dict(zip(op.argument_names, values, strict=True)))
    except Exception as error:  # it is the author's code
        message = f"the reference raises {type(error).__name__}: {error}"
        raise Fault(Check.REFERENCE, message, authors_line(error)) from error
    pairs = list(paired_outputs(op, found, answer))
    if found and not pairs:
        raise Fault(Check.REFERENCE, "the reference gives no output to compare with")
    for _, name, result, expected in pairs:
        if is_float(result):
            with np.errstate(over="ignore"):
                expected = expected.astype(result.dtype)
        ways = ("from the op", "from the reference")
        require_close(Check.REFERENCE, name, result, expected, ways, atol=rounding_allowance(expected, dtype))
