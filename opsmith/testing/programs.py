"""Runs one call as a program."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from opsmith.runtime.core.meta import shapes_agree
from opsmith.static import Executor, Program, Scope, data, gradients, program_guard
from opsmith.tensor.random import seed
from opsmith.testing.trials import Array, Trial, binding, named_outputs, weights_for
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


def _run(trial: Trial, *, batched: bool) -> dict[str, Array]:
    feed = trial.inputs()
    eager = Trial(trial.case, by=trial.by).results() if trial.order else {}
    weights = {name: weight for name, weight in weights_for(eager).items() if not eager[name].stop_gradient}
    with new_program() as program:
        inputs = {}
        for name, array in feed.items():
            is_batch = batched and array.ndim and len(array) > 1
            inputs[name] = data(name, [-1, *array.shape[1:]] if is_batch else list(array.shape), array.dtype)
            if name in trial.by:
                inputs[name].stop_gradient = False
        values = named_outputs(trial.op, binding(trial.op)(*trial.arguments(list(inputs.values()))))
        if trial.order:
            seeds = [data(f"{name}@weight", values[name].shape, values[name].dtype) for name in weights]
            feed |= {f"{name}@weight": weight for name, weight in weights.items()}
            found = gradients([values[name] for name in weights], [inputs[name] for name in trial.by], seeds)
            values = {f"{name}_grad": value for name, value in zip(trial.by, found, strict=True) if value is not None}
    seed(trial.case.seed)
    fetched = dict(zip(values, Executor().run(program, feed, list(values.values()), scope=Scope()), strict=True))
    for name, array in fetched.items():
        meta = values[name].meta
        if meta.dtype.numpy != array.dtype or not shapes_agree(meta.shape, array.shape):
            raise Fault(Check.SHAPES, f"a program infers {meta} for {name}, which is {array.dtype}{list(array.shape)}")
    return fetched
