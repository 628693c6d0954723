"""The optimizers' `selected_rows` kernels: copy the gradient's rows out, update them as dense ones, and put them back.

Those are all in-place calls, so they join an optimizer's one launch.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TypeAlias, cast

from opsmith.kernels.meta import Ops
from opsmith.runtime import Rows, composite
from opsmith.runtime.core.mode import casting, handled_by, in_dynamic_mode, no_grad
from opsmith.runtime.planning.copying import zeros_view
from opsmith.runtime.tensor import Tensor, TensorBase

State: TypeAlias = Tensor | None
Results: TypeAlias = tuple[State, ...]
# Takes a dense gradient, and then the parameter and its state.
Update: TypeAlias = Callable[..., object]


def _update(ops: Ops, grad: Rows, state: Sequence[State], update: Update, update_rest: Update | None = None) -> None:
    """`update_rest` is for a rule that also changes the rows whose gradient is zero."""
    param = state[0]
    if not isinstance(param, TensorBase) or [grad.height, *grad.values.shape[1:]] != param.shape:
        raise ValueError(f"a gradient of {grad.height} rows of {grad.values.shape[1:]} does not fit its parameter")
    with no_grad(), casting(None):
        grad = grad.merged()
        # Made behind a group's back, which can then still be repeated: each run overwrites them.
        with handled_by(None) if in_dynamic_mode() else contextlib.nullcontext():
            parts = [None if whole is None else ops.full_like(grad.values, 0, whole.dtype) for whole in state]
        pairs = [(whole, part) for whole, part in zip(state, parts, strict=True) if whole is not None]
        for whole, part in pairs:
            ops.take_rows_(part, whole, grad.indices)
        update(grad.values, *parts)
        if update_rest is not None:
            update_rest(zeros_view(param._layout) if in_dynamic_mode() else ops.full_like(param, 0), *state)
        for whole, part in pairs:
            ops.put_rows_(whole, grad.indices, part)


@composite
def sgd_rows(ops: Ops, param: Tensor, rate: Tensor, grad: Rows, master: State, multi_precision: bool) -> Results:
    _update(ops, grad, (param, master), lambda g, p, m: ops.sgd_(p, rate, g, m, multi_precision))
    return param, master


@composite
def adagrad_rows(
    ops: Ops, param: Tensor, grad: Rows, moment: Tensor, rate: Tensor, master: State, *options: object
) -> Results:
    _update(ops, grad, (param, moment, master), lambda g, p, r, m: ops.adagrad_(p, g, r, rate, m, *options))
    return param, moment, master


@composite
def momentum_rows(
    ops: Ops, param: Tensor, grad: Rows, velocity: Tensor, rate: Tensor, master: State, *options: object
) -> Results:
    def update(grad: Tensor, param: Tensor, velocity: Tensor, master: State) -> None:
        ops.momentum_(param, grad, velocity, rate, master, *options)

    _update(ops, grad, (param, velocity, master), update, update)
    return param, velocity, master


@composite
def rmsprop_rows(
    ops: Ops,
    param: Tensor,
    mean_square: Tensor,
    grad: Rows,
    moment: State,
    rate: Tensor,
    mean_grad: State,
    master: State,
    *options: object,
) -> Results:
    def update(grad: Tensor, param: Tensor, moment: State, square: Tensor, mean: State, master: State) -> None:
        ops.rmsprop_(param, square, grad, moment, rate, mean, master, *options)

    state = param, moment, mean_square, mean_grad, master
    _update(ops, grad, state, update, update)
    return state


def _adam(ops: Ops, op: Update, param: Tensor, grad: Rows, rate: Tensor, *arguments: object) -> Results:
    """Adam and AdamW differ only in the options that come before `lazy_mode`."""
    first, second, largest, power1, power2, master, skip = cast("Sequence[State]", arguments[:7])
    *rule, lazy_mode, min_rows, multi_precision, keeps_powers, amsgrad = arguments[7:]

    def stepping(keeps_powers: object) -> Update:
        def update(grad: Tensor, param: Tensor, first: Tensor, second: Tensor, largest: State, master: State) -> None:
            tensors = param, grad, rate, first, second, largest, power1, power2, master, skip
            op(*tensors, *rule, lazy_mode, min_rows, multi_precision, keeps_powers, amsgrad)

        return update

    state = param, first, second, largest, master
    if lazy_mode:
        _update(ops, grad, state, stepping(keeps_powers))
    else:  # the powers advance once, in the second call
        _update(ops, grad, state, stepping(True), stepping(keeps_powers))
    return param, first, second, largest, power1, power2, master


@composite
def adam_rows(ops: Ops, param: Tensor, grad: Rows, rate: Tensor, *arguments: object) -> Results:
    return _adam(ops, ops.adam_, param, grad, rate, *arguments)


@composite
def adamw_rows(ops: Ops, param: Tensor, grad: Rows, rate: Tensor, *arguments: object) -> Results:
    return _adam(ops, ops.adamw_, param, grad, rate, *arguments)
