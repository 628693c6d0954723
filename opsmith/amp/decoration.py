"""`decorate`: half-precision parameters, with float32 copies in the optimizer."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from opsmith.amp.casting import require_half, require_level
from opsmith.nn.layer.layers import Layer
from opsmith.optimizer.optimizer import Optimizer
from opsmith.runtime.dtypes import DType, as_dtype, float32
from opsmith.runtime.ir import precision
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.options import edits
from opsmith.runtime.planning.copying import converted
from opsmith.runtime.tensor import Tensor


def decorate(
    models: Layer | Sequence[Layer],
    optimizers: Optimizer | Sequence[Optimizer] | None = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    master_weight: bool | None = None,
    save_dtype: DTypeLike | None = None,
    master_grad: bool = False,
    excluded_layers: Layer | type[Layer] | Sequence[Layer | type[Layer]] | None = None,
) -> Any:
    """At "O2", convert the float32 parameters and buffers of `models` to `dtype`, in place. Other levels keep them.

    Batch norm stays float32, as does layer norm under float16, and `excluded_layers`, which are layers or classes.
    Unless `master_weight` is False, the optimizers update a float32 copy of each converted parameter. `master_grad`
    keeps their gradients in float32, and `save_dtype` is the dtype of the floats in `state_dict()`.

    Returns `models`, or `(models, optimizers)`.
    """
    level, dtype = require_level("decorate", level), require_half("decorate", dtype)
    layers = _all_of(models, Layer, "models")
    updaters = [] if optimizers is None else _all_of(optimizers, Optimizer, "optimizers")
    for name, flag in (("master_weight", master_weight), ("master_grad", master_grad)):
        if flag is not None and not isinstance(flag, bool):
            raise TypeError(f"decorate: {name} must be a bool, got {flag!r}")
    if save_dtype is not None and as_dtype(save_dtype).kind != "float":
        raise ValueError(f"decorate: save_dtype must be a floating-point dtype, got {save_dtype!r}")
    kept = {member for layer in _kept_layers(layers, dtype, excluded_layers) for member in _members(layer)}

    if level == "O2":
        members = [member for layer in layers for member in _members(layer) if member not in kept]
        if odd := [x for member in members for x in _own(member) if x.dtype.is_half and x.dtype is not dtype]:
            message = f"decorate: only float32 is converted to {dtype}, so {odd[0].name!r} stays {odd[0].dtype}"
            warnings.warn(message, stacklevel=2)
        _convert(members, kept, dtype)
    for optimizer in updaters if level == "O2" or master_weight is not None else ():
        use_master_weights(optimizer, master_weight is not False)
    for layer in layers:
        if master_grad:
            use_master_gradients(layer.parameters())
        if save_dtype is not None:
            layer.register_state_dict_hook(functools.partial(_saved_as, as_dtype(save_dtype)))
    return models if optimizers is None else (models, optimizers)


def use_master_weights(optimizer: Optimizer, wanted: bool) -> None:
    if not wanted and optimizer._master_weights:
        raise ValueError("decorate: master_weight is False, but the optimizer has made master weights already")
    optimizer._multi_precision = wanted


def use_master_gradients(parameters: Sequence[Any]) -> None:
    for parameter in parameters:
        parameter._master_grad = True
        if isinstance(parameter, Tensor) and isinstance(parameter._grad, Tensor):
            parameter._grad = converted(parameter._grad, parameter._grad.dtype.compute)
    edits[0] += 1  # traced steps look at the parameters again


def _all_of(given: Any, kind: type, name: str) -> list[Any]:
    items = list(given) if isinstance(given, (list, tuple)) else [given]
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(
                f"decorate: {name} must be one {kind.__name__} or a list of them, got {type(item).__name__}"
            )
    return items


def _members(layer: Layer) -> list[Layer]:
    return layer.sublayers(include_self=True)


def _kept_layers(models: list[Layer], dtype: DType, excluded: Any) -> Iterator[Layer]:
    excluded = [] if excluded is None else list(excluded) if isinstance(excluded, (list, tuple)) else [excluded]
    classes = tuple(item for item in excluded if isinstance(item, type) and issubclass(item, Layer))
    members = [member for model in models for member in _members(model)]
    for item in excluded:
        if not (isinstance(item, Layer) or item in classes):
            raise TypeError(f"decorate: excluded_layers must hold layers or their classes, got {item!r}")
        if isinstance(item, Layer) and item not in members:
            raise ValueError(f"decorate: the excluded {type(item).__name__} is no part of the models")
    yield from (x for x in members if x in excluded or isinstance(x, classes) or dtype in x._float32_under)


def _own(layer: Layer) -> list[Any]:
    return [x for x in (*layer._parameters.values(), *layer._buffers.values()) if x is not None]


def _convert(layers: list[Layer], kept: set[Layer], dtype: DType) -> None:
    shared = {tensor for layer in kept for tensor in _own(layer)}
    tensors = list(dict.fromkeys(x for layer in layers for x in _own(layer) if x.dtype is float32 and x not in shared))
    by_program: dict[Program, list[Value]] = {}
    for value in tensors:
        if isinstance(value, Value) and value.program is not None:
            by_program.setdefault(value.program, []).append(value)
    for program, values in by_program.items():
        if any(map(Aliases(program.global_block().ops).is_written, values)):
            raise RuntimeError("decorate: the program updates these parameters already; decorate before minimize")
    for program, values in by_program.items():
        precision.store_as(values, dtype)
        precision.recast(program, dict.fromkeys(values, dtype))
    for tensor in tensors:
        if isinstance(tensor, Tensor):
            tensor._rebind(converted(tensor, dtype))
            if isinstance(tensor._grad, Tensor) and not tensor._master_grad:
                tensor._grad = converted(tensor._grad, dtype)
    for layer in layers:
        layer._dtype = dtype if layer._dtype == float32 else layer._dtype


def _saved_as(dtype: DType, state: dict[str, Any]) -> dict[str, Any]:
    def saved(value: Any) -> Any:
        return converted(value, dtype) if isinstance(value, Tensor) and value.dtype.kind == "float" else value

    return {name: saved(value) for name, value in state.items()}
