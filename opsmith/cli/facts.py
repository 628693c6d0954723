"""What `opsmith show` and the op reference say of an op. Names are in backticks, as Markdown has them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from opsmith.cli.described_library import DescribedLibrary
from opsmith.codegen.specs import python_name
from opsmith.codegen.views.entries import Autograd, Entry, Route
from opsmith.runtime.dtypes import ALL_DTYPES
from opsmith.runtime.plans.marks import BACKENDS, Kernel

_RUNTIME_NAME = re.compile(r"\b_(?:rt|builtins)\.(?:(Tensor|DType|Place)Like)?")
_WIDTH = 100


def signatures(entry: Entry) -> list[str]:
    """How each form of the op is called, without generated code's private prefixes."""
    parameters = [_RUNTIME_NAME.sub(r"\1", parameter) for parameter in entry.parameters]
    returns = _RUNTIME_NAME.sub(r"\1", entry.returns)
    spelt = []
    for form in entry.forms:
        line = f"{form.name}({', '.join(parameters)}) -> {returns}"
        if len(line) > _WIDTH:
            line = "\n".join([f"{form.name}(", *(f"    {item}," for item in parameters), f") -> {returns}"])
        spelt.append(line)
    return spelt


def facts(library: DescribedLibrary, entry: Entry) -> list[tuple[str, str]]:
    """Each fact that applies to the op, with its label."""
    return [(label, text) for label, text in _facts(library, entry) if text]


def _facts(library: DescribedLibrary, entry: Entry) -> Iterator[tuple[str, str | None]]:
    spec = entry.spec
    if kernels := library.kernels(entry):
        taken = {dtype for kernel in kernels for dtype in kernel.dtypes}
        yield "Dtypes", "all" if taken >= set(ALL_DTYPES) else ", ".join(d.name for d in ALL_DTYPES if d in taken)
        served = [name for name in BACKENDS if any(not isinstance(k, Kernel) or k.serves(name) for k in kernels)]
        yield "Back ends", ", ".join(served)
    elif entry.dispatched:
        yield "Back ends", "none: it has no kernel for dense tensors"
    else:
        parts = f"`{entry.callee.spec.name}`" if entry.callee else "the ops that it is made of"
        yield "Dtypes", f"those of {parts}"
        yield "Back ends", f"those of {parts}"
    yield "AMP class", _amp(library, entry)
    yield "Gradient", _gradient(entry)
    if entry.forms[-1].inplace:
        written = _names(python_name(spec.inputs[pair.input].name) for pair in spec.inplace)
        yield "In place", written and f"`{entry.forms[-1].name}` writes into {written}"
    yield "View of", _names(dict.fromkeys(python_name(spec.inputs[pair.input].name) for pair in spec.view))
    yield "Methods", _names(method.text for method in spec.methods)
    yield "Functions", _names(function.text for function in spec.functions)
    yield "Functional", _names(function.text for function in spec.functionals)
    yield "Layers", _names(layer.text for layer in spec.layers)
    yield "Legacy name", entry.legacy_name and f"`{entry.legacy_name}`"


def _amp(library: DescribedLibrary, entry: Entry) -> str:
    op = library.op(entry)
    if op.amp == "none" or op.has_views or entry.spec.inplace_only or not op.inputs:
        return "never cast"
    return op.amp or ("follows its inputs" if entry.dispatched else "cast part by part")


def _gradient(entry: Entry) -> str:
    if entry.autograd is Autograd.DERIVED:
        return "derived from the kernel, to any order"
    if entry.spec.backward:
        return f"`{entry.spec.backward.text}`"
    if "ForwardOnlyTrait" in entry.spec.trait_names:
        return "none; its result is a constant"
    if not entry.dispatched or (entry.route is Route.EITHER and entry.spec.is_backward):
        return "from the ops that it is made of"
    return "none"


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
