"""Whether a function takes what its spec passes, and is of a kind that can do what the spec asks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from opsmith.codegen.findings import Findings, nearest
from opsmith.codegen.library.scan import FORMULAS, Mark, Marked
from opsmith.codegen.specs import CallArgument, Constant, Name, OpSpec, python_name

_COMPILED = (Mark.ELEMENTWISE, Mark.KERNEL)
_FIRST_PARAMETER = {Mark.LOWERING: "context", Mark.VIEW: "context", Mark.COMPOSITE: "ops"}


class Use(NamedTuple):
    """One entry's call of a function. `passed` names what each parameter receives."""

    op: OpSpec
    function: Marked
    passed: Sequence[str]


def use_of(op: OpSpec, function: Marked, params: Iterable[CallArgument]) -> Use:
    passed = [_FIRST_PARAMETER[function.mark]] if function.mark in _FIRST_PARAMETER else []
    for param in params:
        name = param if isinstance(param, Name | Constant) else param.of
        passed.append(python_name(name.text))
    if function.mark in (Mark.KERNEL, Mark.LOWERING, Mark.VIEW):
        passed += [python_name(output.name) for output in op.outputs]
    return Use(op, function, passed)


def count_problem(use: Use) -> str | None:
    """What to say if the function cannot take as many arguments as it is given."""
    function, given = use.function, len(use.passed)
    most = len(function.parameters)
    # Compiled code is called with every parameter, so a default is of no use there.
    least = most if function.mark in _COMPILED else most - function.defaults
    if least <= given and (given <= most or function.variadic):
        return None
    taken = ", ".join(parameter.text for parameter in function.parameters)
    return (
        f"the {function.mark} function '{function.attribute}' takes ({taken}), "
        f"but is called with {given} argument{'s' * (given != 1)}: ({', '.join(use.passed)})"
    )


def check_names(uses: Sequence[Use], findings: Findings) -> None:
    """Arguments go by position, so names are free. Yet a swapped or misspelt one is nearly always a slip."""
    # A function that has one op's names may serve other ops under theirs.
    exact = {use.function.location for use in uses if _names(use) == list(use.passed)}
    for use in uses:
        if use.function.mark in (*_COMPILED, Mark.ARRAYWISE) and use.function.location not in exact:
            for parameter, problem, meant in _slips(use):
                findings.error(parameter.location, f"{use.op.name}: {problem}", meant)


def check_kind(op: OpSpec, function: Marked, findings: Findings) -> None:
    """What an entry asks of its kernel beyond the parameters."""
    mark = function.mark
    actual = f"but '{function.attribute}' is marked {mark}"
    formula = "an @elementwise or @arraywise"
    if op.infer_meta is None and mark not in FORMULAS:
        findings.error(op.location, f"{op.name}: only {formula} op may leave out 'infer_meta', {actual}")
    if op.auto_backward and mark not in FORMULAS:
        findings.error(op.location, f"{op.name}: 'backward : auto' needs {formula} kernel, {actual}")
    scalar = next((item for item in op.inputs if item.scalar), None)
    if scalar and mark not in (*FORMULAS, Mark.LOWERING):
        findings.error(scalar.location, f"{op.name}: 'scalars' needs @elementwise, @arraywise or @lowering, {actual}")
    if mark is Mark.ELEMENTWISE:
        has_lists = any(item.is_list for item in op.inputs)
        for output in (output for output in op.outputs if output.is_list != has_lists):
            wanted = "a Tensor[], as an input is one" if has_lists else "a Tensor, as no input is a Tensor[]"
            findings.error(output.location, f"{op.name}: with an @elementwise kernel '{output.name}' must be {wanted}")
    if mark is Mark.VIEW and not op.view:
        findings.error(op.location, f"{op.name}: there is no 'view : (input -> output)', {actual}")
    if mark is Mark.ARRAYWISE and op.view:
        findings.error(op.view[0].location, f"{op.name}: 'view' needs a @view function, {actual}")
    is_one_list = mark is Mark.ARRAYWISE and len(op.outputs) == 1 and op.outputs[0].is_list
    for length, location in () if is_one_list else function.returned_tuples:
        if length != len(op.outputs):
            outputs = ", ".join(output.name for output in op.outputs)
            returned = f"{length} value{'s' * (length != 1)}"
            findings.error(location, f"{op.name}: this returns {returned}, but the outputs are ({outputs})")


def _names(use: Use) -> list[str]:
    return [parameter.text for parameter in use.function.parameters]


def _slips(use: Use) -> Iterator[tuple[Name, str, str]]:
    names = _names(use)
    for position, (parameter, passed) in enumerate(zip(use.function.parameters, use.passed, strict=False)):
        name = parameter.text
        if name == passed:
            continue
        receives = f"parameter {position + 1} of '{use.function.attribute}' receives '{passed}'"
        if name in use.passed and passed in names:
            yield (
                parameter,
                f"{receives}, but is called '{name}'; the order is ({', '.join(use.passed)})",
                passed,
            )
            return
        if passed not in names and _is_misspelling(name, passed):
            yield parameter, f"{receives}, but is called '{name}'", passed


def _is_misspelling(name: str, meant: str) -> bool:
    # Short names are all alike, `_unused` is a convention, and `moment` for `moment1` is a choice.
    if min(len(name), len(meant)) < 4 or name.strip("_0123456789") == meant.strip("_0123456789"):
        return False
    return nearest(name, [meant]) is not None
