"""The built-in ops under the names of op_compat.yaml. A call gives tensors, and then attributes as names and values.

An op that exists only in place takes its outputs after its inputs, as in `sgd(param, rate, grad, param)`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from opsmith import _C_ops
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.library import BUILT_IN, libraries

_KERNEL_CHOICES = ("use_cudnn", "use_mkldnn", "use_onednn")  # attributes that cannot change a result


def __getattr__(name: str) -> Callable[..., object]:
    binding = None if name.startswith("_") else getattr(_C_ops, name, None) or getattr(_C_ops, f"{name}_", None)
    if binding is None:
        raise AttributeError(f"module {__name__!r} has no op {name!r}")
    try:
        op = libraries[BUILT_IN].find(binding.__name__)
    except KeyError:  # the in-place form of another
        op = libraries[BUILT_IN].find(binding.__name__.removesuffix("_"))
    function = globals()[name] = functools.partial(_call, op, binding)
    return function


def _call(op: OpDefinition, binding: Callable[..., object], *arguments: object) -> object:
    count = next((at for at, value in enumerate(arguments) if isinstance(value, str)), len(arguments))
    attributes = _attributes(op, arguments[count:])
    tensors: Sequence[object] = arguments[:count]
    outputs: Sequence[object] = ()
    if op.name.endswith("_"):
        tensors, outputs = _inputs_and_outputs(op, tensors)
    if len(tensors) > len(op.inputs):
        raise TypeError(f"{op.name}: it takes {len(op.inputs)} tensors before its attributes, got {len(tensors)}")
    result = binding(*tensors, *[None] * (len(op.inputs) - len(tensors)), **attributes)
    return result if not outputs else tuple(outputs) if len(outputs) > 1 else outputs[0]


def _attributes(op: OpDefinition, pairs: Sequence[object]) -> dict[str, object]:
    if len(pairs) % 2:
        raise TypeError(f"{op.name}: attributes come as names and values, but {pairs[-1]!r} is left over")
    names: dict[object, str] = {spec.legacy_name or spec.name.removesuffix("_"): spec.name for spec in op.attributes}
    given = dict(zip(pairs[::2], pairs[1::2], strict=True))
    if unknown := [name for name in given if name not in names and name not in _KERNEL_CHOICES]:
        raise TypeError(f"{op.name}: there is no attribute {unknown[0]!r}; the attributes are {list(names)}")
    return {names[name]: value for name, value in given.items() if name in names}


def _inputs_and_outputs(op: OpDefinition, tensors: Sequence[object]) -> tuple[Sequence[object], Sequence[object]]:
    """Optional inputs may be left off the end, together with the outputs that are written into them."""
    for count in range(len(op.inputs), 0, -1):
        targets = [at for at in op.written_positions if at < count]
        if count + len(targets) == len(tensors):
            written, outputs = flatten(tensors[at] for at in targets), tensors[count:]
            if list(map(id, written)) != list(map(id, flatten(outputs))):
                raise ValueError(f"{op.name}: it works in place, so each output must be the input that it replaces")
            return tensors[:count], outputs
    raise TypeError(f"{op.name}: it takes its inputs and then its outputs, got {len(tensors)} tensors")
