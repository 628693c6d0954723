"""An op, its in-place form or its gradient as a function that can be run again and again on the same numbers."""

from __future__ import annotations

import contextlib
import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith import get_device, set_device
from opsmith.autograd.functions import grad
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.mode import enable_grad
from opsmith.runtime.dtypes import as_dtype, only_rounds
from opsmith.runtime.interpreter.selection import interpreted_by
from opsmith.runtime.ops.definition import OpDefinition, Output
from opsmith.runtime.tensor import Tensor, tensor_from_array
from opsmith.tensor.random import get_rng_state, seed, set_rng_state
from opsmith.testing.audit import Auditor
from opsmith.testing.cases import Case, map_inputs, named_inputs
from opsmith.testing.comparing import Array

Named = dict[str, Any]
Protect = Callable[[Iterable[tuple[str, Tensor]]], None]


class NoGradient(Exception):
    """The specs give no gradient for these inputs."""


def binding(op: OpDefinition, *, inplace: bool = False) -> Callable[..., Any]:
    """The op's function in its library's `_C_ops`."""
    name = f"{op.name.removesuffix('_')}_" if inplace else op.name
    return getattr(importlib.import_module(f"{op.library.package}._C_ops"), name)  # type: ignore[no-any-return]


def returned_outputs(op: OpDefinition) -> list[Output]:
    """The outputs that the op's binding returns."""
    return [output for output in op.outputs if not output.intermediate]


def named_outputs(op: OpDefinition, returned: Any) -> Named:
    shown = returned_outputs(op)
    found = {}
    for spec, value in zip(shown, returned if len(shown) > 1 else [returned], strict=False):
        for index, item in enumerate(flatten([value])):
            if item is not None:
                found[f"{spec.name}[{index}]" if spec.is_list else spec.name] = item
    return found


def fits_in_place(op: OpDefinition, inputs: Mapping[str, Array], results: Mapping[str, Array]) -> bool:
    """Whether each result can be written into its target, which may be of another float dtype."""
    targets = {output.name: output.inplace for output in op.outputs if output.inplace and not output.view}
    for name, result in results.items():
        output, bracket, index = name.partition("[")
        target = inputs.get(f"{targets[output]}{bracket}{index}") if output in targets else None
        if target is not None:
            takes_dtype = only_rounds(as_dtype(result.dtype), as_dtype(target.dtype))
            if target.shape != result.shape or not takes_dtype:
                return False
    return True


def weights_for(results: Named) -> dict[str, Array]:
    """Unequal output gradients: ones would hide a gradient that ignores them, or puts them in the wrong places."""
    floats = {name: value for name, value in results.items() if value.dtype.is_inexact}
    weights = {}
    for at, (name, value) in enumerate(floats.items()):
        real, imag = np.random.default_rng(at).uniform(0.5, 1.5, (2, *value.shape))
        weights[name] = np.asarray(real + 1j * imag if value.dtype.is_complex else real).astype(value.dtype.numpy)
    return weights


@dataclass(frozen=True, slots=True)
class Trial:
    """Order 0 is the call itself. Each further one is the gradient, for `by`, of a weighted sum of the one before."""

    case: Case
    order: int = 0
    by: tuple[str, ...] = ()
    inplace: bool = False
    place: str = "cpu"

    @property
    def op(self) -> OpDefinition:
        return self.case.op

    def inputs(self) -> dict[str, Array]:
        return {name: tensor.numpy() for name, tensor in named_inputs(self.op, self.case.arguments())}

    def arguments(self, inputs: Sequence[Any]) -> list[Any]:
        """The arguments of the binding, given something for each tensor."""
        items = iter(inputs)
        return map_inputs(self.op, self.case.values, lambda _: next(items))

    def results(self, inputs: dict[str, Array] | None = None, protect: Protect = lambda _: None) -> dict[str, Tensor]:
        op, inplace = self.op, self.inplace or self.op.name.endswith("_")
        arrays = self.inputs() if inputs is None else inputs
        tensors = {name: tensor_from_array(array, self.place) for name, array in arrays.items()}
        for name in self.by:
            tensors[name].stop_gradient = False
        written = {output.inplace for output in op.outputs if inplace}
        protect((name, tensor) for name, tensor in tensors.items() if name.partition("[")[0] not in written)
        seed(self.case.seed)
        with enable_grad(), on_device(self.place):
            results = named_outputs(op, binding(op, inplace=inplace)(*self.arguments(list(tensors.values()))))
            for left in reversed(range(self.order)):
                results = self._gradients(results, tensors, protect, again=left > 0)
        return results

    def arrays(self, inputs: dict[str, Array] | None = None) -> dict[str, Array]:
        return {name: tensor.numpy() for name, tensor in self.results(inputs).items()}

    def audited(self, auditor: Auditor) -> dict[str, Array]:
        with interpreted_by(auditor):
            return {name: tensor.numpy() for name, tensor in self.results(None, auditor.protect).items()}

    def _gradients(self, results: Named, tensors: Named, protect: Protect, again: bool) -> Named:
        weights = weights_for(results)
        tracked = [name for name in weights if not results[name].stop_gradient]
        seeds = {name: tensor_from_array(weights[name], self.place) for name in tracked}
        protect(itertools.chain(results.items(), ((f"{name}_grad", tensor) for name, tensor in seeds.items())))
        if seeds:
            try:
                outputs, inputs = [results[name] for name in seeds], [tensors[name] for name in self.by]
                found = grad(outputs, inputs, list(seeds.values()), True, again, allow_unused=True)
            except RuntimeError as error:
                if "has no gradient" not in str(error):
                    raise
                raise NoGradient from None
            return {f"{name}_grad": x.to_dense() for name, x in zip(self.by, found, strict=True) if x is not None}
        raise NoGradient


@contextlib.contextmanager
def on_device(place: str) -> Iterator[None]:
    """For ops that have no tensor to take their place from."""
    before = get_device()
    set_device(place)
    try:
        yield
    finally:
        set_device(before)


@contextlib.contextmanager
def keeping_random_state() -> Iterator[None]:
    state = get_rng_state()
    try:
        yield
    finally:
        set_rng_state(state)
