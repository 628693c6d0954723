"""Makes a PyTorch optimizer from any in-place op, by reading its spec."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch

from opsmith.runtime.core.meta import Meta
from opsmith.runtime.ops.definition import OpDefinition
from opsmith.runtime.ops.library import libraries
from opsmith.runtime.tensor import Tensor
from opsmith.torch import bridge
from opsmith.torch.optim.base import FusedOptimizer, Options, State, wide
from opsmith.torch.optim.state_shapes import state_shapes

Initial = float | str | Callable[[torch.Tensor], torch.Tensor]
_RATES = ("learning_rate", "lr")
_REQUIRED = inspect.Parameter.empty


def from_op(op: Callable[..., Any], initial: Mapping[str, Initial] | None = None, **defaults: Any) -> Any:
    """A `torch.optim.Optimizer` class that updates each parameter by `op`, a binding such as `_C_ops.lion_`.

    The op must write an input `param` and read one called `grad`. Its other written inputs are the state: zeros of the
    shape that the op gives them, or one element if they are `scalars`. `initial` gives one another first value, as a
    number, the name of an option, or a function from the parameter to a tensor of any shape. It must name an optional
    one for it to exist. The op's attributes, and the `scalars` that it only reads, are the options, with
    `learning_rate` as `lr`. `defaults` replaces their defaults.
    """
    definition, initial = _definition_of(op), dict(initial or {})
    name, written = definition.name, definition.written_names
    inputs = {spec.name: spec for spec in definition.inputs}
    if "param" not in written or "grad" not in inputs or "grad" in written:
        raise ValueError(f"from_op: {name} must write an input called 'param', and only read one called 'grad'")
    others = [spec for spec in definition.inputs if spec.name not in ("param", "grad")]
    state = [spec.name for spec in others if spec.name in written and (not spec.optional or spec.name in initial)]
    given = [spec for spec in others if spec.name not in written and not spec.optional]
    if odd := [spec.name for spec in given if not spec.scalar and spec.name not in _RATES]:
        raise ValueError(
            f"from_op: nothing would supply {odd[0]!r} of {name}; write it as state or list it in `scalars`"
        )

    signature = inspect.signature(op).parameters
    options = {_option(spec.name): _REQUIRED for spec in given}
    options |= {_option(spec.name): signature[spec.name].default for spec in definition.attributes}
    if odd := [key for key in defaults if key not in options]:
        raise TypeError(f"from_op: {name} has no option {odd[0]!r}; it has {', '.join(options)}")
    for key, value in initial.items():
        if key not in state:
            raise ValueError(f"from_op: `initial` names {key!r}, which is no state of {name}")
        if not (value in options if isinstance(value, str) else isinstance(value, (int, float)) or callable(value)):
            choices = f"a number, a function of the parameter or one of {', '.join(options)}"
            raise ValueError(f"from_op: {key!r} must start as {choices}, not {value!r}")
    fields = {
        "__doc__": op.__doc__,
        "_binding": staticmethod(op),
        "_op": definition,
        "_options": dict(sorted((options | defaults).items(), key=lambda item: item[0] != "lr")),
        "_initial": {key: initial.get(key, 0.0) for key in state},
        "_fed": tuple(_option(spec.name) for spec in given),
        "_rate_shape": () if any(not spec.scalar for spec in given) else (1,),
    }
    return type("".join(word.capitalize() for word in name.split("_")), (_FromOp,), fields)


def _definition_of(binding: Any) -> OpDefinition:
    library = libraries.get(getattr(binding, "__module__", "").removesuffix("._C_ops"))
    name = getattr(binding, "__name__", "")
    found = (
        library and name.endswith("_") and next((x for x in library.every_op() if x.name in (name, name[:-1])), None)
    )
    if not found:
        raise TypeError(f"from_op: expected the in-place binding of an op, such as _C_ops.sgd_, got {binding!r}")
    return found


def _option(name: str) -> str:
    return "lr" if name in _RATES else name


class _FromOp(FusedOptimizer):
    _binding: ClassVar[Callable[..., Any]]
    _op: ClassVar[OpDefinition]
    _options: ClassVar[dict[str, Any]]
    _initial: ClassVar[dict[str, Initial]]

    def __init__(self, params: Any, *args: Any, **kwargs: Any) -> None:
        name, options = type(self).__name__, self._options
        if len(args) > len(options) or not kwargs.keys() <= set(list(options)[len(args) :]):
            raise TypeError(f"{name} takes params, and then each of {', '.join(options)} at most once")
        options = options | dict(zip(options, args, strict=False)) | kwargs
        if missing := [key for key, value in options.items() if value is _REQUIRED]:
            raise TypeError(f"{name} needs a value for {missing[0]!r}")
        super().__init__(params, options)

    @functools.cached_property
    def _known_metas(self) -> dict[object, dict[str, Meta]]:
        return {}

    def _state_of(self, param: torch.Tensor, options: Options) -> dict[str, State]:
        given = [options[_option(spec.name)] for spec in self._op.attributes]
        key = param.shape, param.dtype, repr([x for x in given if not isinstance(x, float)])  # floats may be scheduled
        if key not in self._known_metas:
            self._known_metas[key] = self._metas(param, given)
        state = {}
        for name, value in self._initial.items():
            meta = self._known_metas[key][name]
            shape = None if meta.shape == param.shape else meta.shape
            state[name] = State(options[value] if isinstance(value, str) else value, shape, bridge.TO_TORCH[meta.dtype])
        return state

    def _metas(self, param: torch.Tensor, attributes: list[object]) -> dict[str, Meta]:
        """Of the op's inputs, for this parameter."""
        op, own = self._op, Meta(param.shape, bridge.dtype_of(param.dtype, f"{type(self).__name__}: a parameter"))
        metas = {"param": own, "grad": own}
        for spec in op.inputs:
            if callable(make := self._initial.get(spec.name)):
                metas[spec.name] = _meta_of(make(param.detach()), param, spec.name)
            elif _option(spec.name) in self._fed or (spec.scalar and spec.name in self._initial):
                metas[spec.name] = Meta(self._rate_shape if spec.name in _RATES else (1,), own.dtype.compute)
        unknown = [name for name in self._initial if name not in metas]
        shapes = dict.fromkeys(unknown, own.shape)
        if unknown and op.kernels:
            shapes = state_shapes(op, metas, unknown, [op.attribute(at, x) for at, x in enumerate(attributes)])
        return metas | {name: Meta(shape, own.dtype.compute) for name, shape in shapes.items()}

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Tensor], options: Options, is_new: bool) -> None:
        tensors = {"param": param, "grad": grad, **state}
        inputs = []
        for spec in self._op.inputs:
            value = options[_option(spec.name)] if _option(spec.name) in self._fed else tensors.get(spec.name)
            inputs.append([value] if spec.is_list and value is not None else value)
        type(self)._binding(*inputs, *(options[_option(spec.name)] for spec in self._op.attributes))


def _meta_of(state: object, param: torch.Tensor, name: str) -> Meta:
    if not isinstance(state, torch.Tensor):
        raise TypeError(f"from_op: the function for {name!r} must return a tensor, got {type(state).__name__}")
    dtype = wide(param) if state.is_floating_point() else state.dtype
    return Meta(state.shape, bridge.dtype_of(dtype, f"from_op: the state {name!r}"))
