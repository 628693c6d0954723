"""Runs one call as a program."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from opsmith.runtime.core.meta import shapes_agree
from opsmith.runtime.tensor import Tensor
from opsmith.static import Executor, Program, Scope, data, gradients, program_guard
from opsmith.tensor.random import seed
from opsmith.testing.comparing import Array
from opsmith.testing.trials import Named, Trial, binding, named_outputs, weights_for
from opsmith.testing.verdicts import Check, Fault


def program_results(trial: Trial) -> dict[str, Array]:
    """What a trial of order 0 or 1 gives in a program, whose leading sizes are unknown if the op allows that."""
    with contextlib.suppress(ValueError, NotImplementedError):
        return _run(trial, batched=True)
    return _run(trial, batched=False)


@contextlib.contextmanager
def new_program() -> Iterator[Program]:
    program = Program()
    with program_guard(program, Program()):
        yield program


class ProgramCall:
    """A program of one call, built a stage at a time so that a caller can tell which stage refuses."""

    def __init__(self) -> None:
        self._program = Program()
        self._feed: dict[str, Array] = {}

    def building(self) -> contextlib.AbstractContextManager[object]:
        return program_guard(self._program, Program())

    def input(self, name: str, array: Array, shape: Sequence[int], *, tracked: bool = False) -> Tensor:
        """A value that is declared with `shape`, where -1 is an unknown size, and is fed `array`."""
        self._feed[name] = array
        value = data(name, list(shape), array.dtype)
        if tracked:
            value.stop_gradient = False
        return value

    def gradients(self, outputs: Named, inputs: Named, weights: Mapping[str, Array]) -> Named:
        """The gradient, as `NAME_grad`, of the weighted sum of the outputs for each input that has one."""
        seeds = [self.input(f"{name}@weight", weight, outputs[name].shape) for name, weight in weights.items()]
        found = gradients([outputs[name] for name in weights], list(inputs.values()), seeds)
        return {f"{name}_grad": value for name, value in zip(inputs, found, strict=True) if value is not None}

    def run(self, values: Named) -> dict[str, Array]:
        """Compute these values, and check each against what was inferred for it."""
        arrays = Executor().run(self._program, self._feed, list(values.values()), scope=Scope())
        fetched = dict(zip(values, arrays, strict=True))
        require_inferred(values, fetched)
        return fetched


def require_inferred(values: Named, results: Mapping[str, Array]) -> None:
    for name, array in results.items():
        meta = values[name].meta
        if meta.dtype.numpy != array.dtype or not shapes_agree(meta.shape, array.shape):
            raise Fault(Check.SHAPES, f"a program infers {meta} for {name}, which is {array.dtype}{list(array.shape)}")


def _run(trial: Trial, *, batched: bool) -> dict[str, Array]:
    eager = Trial(trial.case, by=trial.by).results() if trial.order else {}
    weights = {name: weight for name, weight in weights_for(eager).items() if not eager[name].stop_gradient}
    arrays, program, inputs = trial.inputs(), ProgramCall(), {}
    with program.building():
        for name, array in arrays.items():
            is_batch = batched and array.ndim and len(array) > 1
            shape = (-1, *array.shape[1:]) if is_batch else array.shape
            inputs[name] = program.input(name, array, shape, tracked=name in trial.by)
        values = named_outputs(trial.op, binding(trial.op)(*trial.arguments(list(inputs.values()))))
        if trial.order:
            values = program.gradients(values, {name: inputs[name] for name in trial.by}, weights)
    seed(trial.case.seed)
    return program.run(values)
