"""An optimizer's state dict. Keys hold positions in the parameter list, since names change from run to run."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from opsmith.optimizer import paddle_state
from opsmith.optimizer.groups import multiples_of
from opsmith.optimizer.lr import LRScheduler
from opsmith.optimizer.tables import ByParameter
from opsmith.runtime.core.mode import no_grad
from opsmith.runtime.eager.placement import copy_to_device
from opsmith.runtime.ir.execution.scope import global_scope
from opsmith.runtime.planning.copying import copy_into, copy_of
from opsmith.runtime.tensor import Tensor, tensor_from_array

if TYPE_CHECKING:
    from opsmith.optimizer.optimizer import Optimizer

_SCHEDULER = "LR_Scheduler"
_HEADER = ("optimizer", "shapes", "updated")
# Each rate that was changed after construction, and None for one that was not. A state need not have these keys.
_RATE, _MULTIPLES = "learning_rate", "group_learning_rates"


def state_of(optimizer: Optimizer) -> dict[str, Any]:
    parameters, source = _parameters(optimizer), optimizer._learning_rate
    updated = [index for index, param in enumerate(parameters) if param in optimizer._started]
    header = type(optimizer).__name__, [param.shape for param in parameters], updated
    scheduler = {_SCHEDULER: source.state_dict()} if isinstance(source, LRScheduler) else {}
    return dict(zip(_HEADER, header, strict=True)) | _tensors(optimizer, updated) | _rates(optimizer) | scheduler


def _rates(optimizer: Optimizer) -> dict[str, float | list[float | None] | None]:
    pairs = zip(multiples_of(optimizer._param_groups), _initial_multiples(optimizer), strict=True)
    multiples = [None if multiple == initial else float(multiple) for multiple, initial in pairs]
    rate = {} if callable(optimizer._learning_rate) else {_RATE: optimizer._rates.override}
    return {**rate, _MULTIPLES: multiples}


def _initial_multiples(optimizer: Optimizer) -> list[float]:
    """A group that was put into the list by hand has only its present one."""
    present = multiples_of(optimizer._param_groups)
    return (optimizer._initial_multiples + present[len(optimizer._initial_multiples) :])[: len(present)]


def load_state(optimizer: Optimizer, state: Mapping[str, Any]) -> None:
    parameters = _parameters(optimizer)
    paddles = None
    if isinstance(state, Mapping) and not any(key in state for key in _HEADER):
        state, paddles = _from_paddle(optimizer, parameters, state)
    updated = _check_header(optimizer, parameters, state)
    _check_rates(optimizer, state)
    kept = {parameters[index] for index in updated}
    before = optimizer._accumulators, optimizer._master_weights, optimizer._started
    if kept != optimizer._started.keys() and not all(isinstance(param, Tensor) for param in parameters):
        raise _misfit("it has state for other parameters than those that the program updates")

    def only_kept(table: dict[Any, Any]) -> dict[Any, Any]:
        return ByParameter({param: value for param, value in table.items() if param in kept})

    optimizer._accumulators = {name: only_kept(table) for name, table in before[0].items()}
    optimizer._master_weights, optimizer._started = only_kept(before[1]), only_kept(before[2])
    try:
        for group, members in optimizer._by_group([(parameters[index], None) for index in updated]):
            with no_grad(), optimizer._options_of(group):
                optimizer._start([param for param, _ in members])
        targets = _tensors(optimizer, updated)
        copies = _matched(targets, state if paddles is None else paddle_state.fitted(paddles, targets))
        if _SCHEDULER in state:
            optimizer._learning_rate.set_state_dict(state[_SCHEDULER])  # the last step that can refuse
    except BaseException:
        optimizer._accumulators, optimizer._master_weights, optimizer._started = before
        raise
    for target, source in copies:
        copy_into(target, copy_to_device(source, target._layout.backend))
    _load_rates(optimizer, state)


def _from_paddle(
    optimizer: Optimizer, parameters: list[Tensor], state: Mapping[str, object]
) -> tuple[dict[str, object], dict[tuple[int, str], object]]:
    """The header and the scheduler of a state that Paddle has saved, and its tensors."""
    names = [param.name for param in parameters]
    if len(set(map(paddle_state.comparable, names))) < len(names):
        raise _misfit("it is keyed by names, as in Paddle, and two parameters have the same one")
    tensors = {key: value for key, value in state.items() if key != _SCHEDULER}
    try:
        found = paddle_state.by_position(tensors, names, optimizer._name)
    except KeyError as key:
        raise _misfit(
            f"it lacks {_HEADER[0]!r}, so it is not from an optimizer's state_dict(); nor is it Paddle's, since {key} "
            f"is no state of a parameter, whose first names are {names[:3]}"
        ) from None
    # With no tensors it fits only an optimizer that keeps none.
    updated = [position for position, _ in found] or list(range(len(parameters)))
    header = type(optimizer).__name__, [param.shape for param in parameters], updated
    scheduler = {_SCHEDULER: state[_SCHEDULER]} if _SCHEDULER in state else {}
    return dict(zip(_HEADER, header, strict=True)) | scheduler, found


def _load_rates(optimizer: Optimizer, state: Mapping[str, Any]) -> None:
    if _RATE in state and not callable(optimizer._learning_rate):
        optimizer._rates.restore(None if state[_RATE] is None else float(state[_RATE]))
    rows = zip(optimizer._param_groups, state.get(_MULTIPLES, ()), _initial_multiples(optimizer), strict=False)
    for group, saved, initial in rows:
        multiple = initial if saved is None else saved
        if multiple != group.get("learning_rate", 1.0):
            group["learning_rate"] = multiple


def _check_rates(optimizer: Optimizer, state: Mapping[str, Any]) -> None:
    rate, multiples = state.get(_RATE), state.get(_MULTIPLES, [])
    if not isinstance(multiples, (list, tuple)):
        raise _misfit(f"{_MULTIPLES!r} must be a list, got {type(multiples).__name__}")
    for key, value in [(_RATE, rate), *((_MULTIPLES, multiple) for multiple in multiples)]:
        if value is not None and not (isinstance(value, numbers.Real) and float(value) >= 0):
            raise _misfit(f"{key!r} must hold None or a number of at least 0, got {value!r}")
    if rate is not None and callable(optimizer._learning_rate) and _SCHEDULER not in state:
        raise _misfit(f"its rate is a float and this optimizer's is a function; remove {_RATE!r} to load the rest")
    if len(multiples) != len(optimizer._param_groups) and any(multiple is not None for multiple in multiples):
        raise _misfit(f"it has rates for {len(multiples)} groups, and there are {len(optimizer._param_groups)}")


def _parameters(optimizer: Optimizer) -> list[Any]:
    """Those that it was made with, and then any others that it has been given gradients for."""
    return list(dict.fromkeys([*optimizer._parameter_list, *optimizer._started]))


def _tensors(optimizer: Optimizer, positions: list[int]) -> dict[str, Tensor]:
    parameters, tables = _parameters(optimizer), {**optimizer._accumulators, "master": optimizer._master_weights}
    return {
        f"param_{index}.{name}": _contents(table[parameters[index]])
        for index in positions
        for name, table in tables.items()
        if parameters[index] in table
    }


def _contents(state: Any) -> Tensor:
    found = state if isinstance(state, Tensor) else global_scope().variables.get(state.name)
    if found is None:
        raise RuntimeError(f"{state.name!r} has no value yet; run the startup program first")
    return found


def _check_header(optimizer: Optimizer, parameters: list[Any], state: Mapping[str, Any]) -> list[int]:
    if not isinstance(state, Mapping):
        raise TypeError(f"set_state_dict: the state must be a dict, got {type(state).__name__}")
    if missing := [key for key in _HEADER if key not in state]:
        raise _misfit(f"it lacks {missing[0]!r}, so it is not from an optimizer's state_dict()")
    kind, shapes, updated = (state[key] for key in _HEADER)
    if kind not in [base.__name__ for base in type(optimizer).__mro__]:
        raise _misfit(f"it is from {kind}, and this is {type(optimizer).__name__}")
    if len(shapes) != len(parameters):
        raise _misfit(f"it is for {len(shapes)} parameters, and this optimizer has {len(parameters)}")
    for index, (shape, param) in enumerate(zip(shapes, parameters, strict=True)):
        if list(shape) != param.shape:
            raise _misfit(f"its parameter {index} has shape {list(shape)}, and {param.name} has {param.shape}")
    if not all(type(index) is int and 0 <= index < len(parameters) for index in updated):
        raise _misfit(f"'updated' must list positions below {len(parameters)}, got {updated}")
    if _SCHEDULER in state and not isinstance(optimizer._learning_rate, LRScheduler):
        raise _misfit(f"it has a scheduler and this optimizer has none; remove {_SCHEDULER!r} to load the rest")
    if _SCHEDULER not in state and isinstance(optimizer._learning_rate, LRScheduler):
        raise _misfit(f"it lacks {_SCHEDULER!r}; to keep this scheduler as it is, put its state_dict() there")
    return sorted(set(updated))


def _matched(targets: dict[str, Tensor], state: Mapping[str, Any]) -> list[tuple[Tensor, Tensor]]:
    if extra := [key for key in state if key not in targets and key not in (*_HEADER, _SCHEDULER, _RATE, _MULTIPLES)]:
        raise _misfit(f"this optimizer has no {extra[0]!r}")
    copies, overwritten = [], {target._storage for target in targets.values()}
    for key, target in targets.items():
        if key not in state:
            raise _misfit(f"it lacks {key!r}")
        source = tensor_from_array(state[key]) if isinstance(state[key], np.ndarray) else state[key]
        if not isinstance(source, Tensor) or source.meta != target.meta:
            found = source.meta if isinstance(source, Tensor) else type(source).__name__
            raise _misfit(f"{key!r} must be {target.meta}, got {found}")
        if source is not target and (source._storage in overwritten or source._storage.is_borrowed):
            source = copy_of(source)  # an earlier copy might change it
        copies.append((target, source))
    return copies


def _misfit(reason: str) -> ValueError:
    return ValueError(f"set_state_dict: the state does not fit: {reason}")
