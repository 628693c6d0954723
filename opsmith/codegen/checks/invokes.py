"""Checks that each `invoke` calls something, fits it, and does not come back to itself."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from opsmith.codegen.checks.index import Index
from opsmith.codegen.parsing.constants import evaluate
from opsmith.codegen.parsing.entry import Draft
from opsmith.codegen.parsing.scope import Member, type_name
from opsmith.codegen.parsing.syntax import TextError
from opsmith.codegen.specs import (
    Attribute,
    AttrType,
    Call,
    CallArgument,
    Constant,
    DtypeOf,
    Input,
    Name,
    Not,
    OpSpec,
    Output,
)

# Attributes that a tensor can stand for.
_TENSOR_LIKE = (AttrType.SCALAR, AttrType.INT_ARRAY)


def is_external(name: str, extra_ops: Collection[str]) -> bool:
    """Whether a callee that the set lacks is to be found outside it."""
    if name.endswith("_impl") or name in extra_ops:
        return True
    return not isinstance(extra_ops, Mapping) and name.endswith("_") and name[:-1] in extra_ops


def check_invokes(index: Index, extra_ops: Collection[str]) -> None:
    known: list[str] = []
    for draft in index.drafts.values():
        call = draft.spec.invoke
        if call is None:
            continue
        name = call.callee
        callee = index.callee(name.text)
        if callee is None:
            if not is_external(name.text, extra_ops) and not index.names_lost:
                known = known or [*index.drafts, *sorted(extra_ops)]  # late: `extra_ops` may load on demand
                index.error(
                    draft,
                    name.location,
                    f"'{draft.call_key}' calls '{name.text}', which is not an op",
                    name.text,
                    known,
                )
            elif isinstance(extra_ops, Mapping) and name.text in extra_ops and draft.signature.complete:
                _check_call(draft, call, extra_ops[name.text], index)
        elif callee.signature.complete and draft.signature.complete:
            _check_call(draft, call, callee.spec, index)
    _check_cycles(index)


def _check_call(draft: Draft, call: Call, callee: OpSpec, index: Index) -> None:
    spec, at, parameters = draft.spec, call.callee.location, callee.arguments
    members: dict[str, Member] = {member.name: member for member in (*spec.outputs, *spec.arguments)}
    outputs = {name for name, member in members.items() if isinstance(member, Output)}
    # The entry's own outputs may follow the arguments, as the places for the results.
    count = len(call.arguments)
    while count and isinstance(last := call.arguments[count - 1], Name) and last.text in outputs:
        count -= 1
    if count > len(parameters):
        index.error(
            draft, at, f"'{draft.call_key}' passes {count} arguments, but '{callee.name}' takes {len(parameters)}"
        )
        return
    for parameter in parameters[count:]:
        if not (parameter.optional if isinstance(parameter, Input) else parameter.default):
            index.error(draft, at, f"'{draft.call_key}' passes nothing for '{parameter.name}' of '{callee.name}'")
            return
    returned = [type_name(output) for output in callee.outputs if not output.intermediate]
    declared = [type_name(output) for output in spec.outputs]
    if declared not in (returned, [type_name(output) for output in callee.outputs]):
        wanted = "'output'" if draft.call_key == "invoke" else "the first input"
        index.error(draft, at, f"'{callee.name}' returns ({', '.join(returned)}), which does not match {wanted}")
    fitted = tuple(
        _fit(argument, parameter, members, draft, index)
        for argument, parameter in zip(call.arguments[:count], parameters, strict=False)
    )
    draft.spec = replace(spec, invoke=Call(call.callee, fitted + call.arguments[count:]))


def _fit(
    argument: CallArgument,
    parameter: Input | Attribute,
    members: dict[str, Member],
    draft: Draft,
    index: Index,
) -> CallArgument:
    """`argument`, with a constant read again as the type that `parameter` has."""
    type = parameter.type if isinstance(parameter, Attribute) else None
    if isinstance(argument, Constant):
        at, passed = argument.location, argument.text
        if type is not None:
            with suppress(TextError):
                return replace(argument, value=evaluate(argument.text, type))
    elif isinstance(argument, Name):
        member = members.get(argument.text)
        if member is None or type_name(member) == type_name(parameter):
            return argument
        if type is not None and (isinstance(member, Attribute) or type in _TENSOR_LIKE):
            return argument
        at, passed = argument.location, f"the {type_name(member)} '{argument.text}'"
    elif isinstance(argument, Not):
        if type in (AttrType.BOOL, AttrType.SCALAR):
            return argument
        at, passed = argument.of.location, "a bool"
    else:
        is_dtype = isinstance(argument, DtypeOf)
        if type is AttrType.DATA_TYPE if is_dtype else type and type.item in (AttrType.INT, AttrType.INT64):
            return argument
        at, passed = argument.of.location, "a dtype" if is_dtype else "a shape"
    index.error(draft, at, f"'{draft.call_key}' passes {passed} for the {type_name(parameter)} '{parameter.name}'")
    return argument


def _check_cycles(index: Index) -> None:
    visited: set[str] = set()
    for start in index.drafts.values():
        path: list[str] = []
        draft: Draft | None = start
        while draft and draft.spec.invoke and draft.spec.name not in visited:
            visited.add(draft.spec.name)
            path.append(draft.spec.name)
            draft = index.callee(draft.spec.invoke.callee.text)
        if draft and draft.spec.invoke and draft.spec.name in path:
            circle = " -> ".join([*path[path.index(draft.spec.name) :], draft.spec.name])
            index.error(draft, draft.spec.invoke.callee.location, f"'{draft.call_key}' goes in a circle: {circle}")
