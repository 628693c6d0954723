"""What all optimizers share: groups, state, the learning rate, and one launch for each step."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from opsmith import _C_ops
from opsmith.optimizer.rates import Rates
from opsmith.runtime import naming
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.group import Group, Replay
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.mode import no_grad
from opsmith.runtime.tensor import ZEROED, TensorBase
from opsmith.static import append_backward

Pair = tuple[Any, Any]


class Optimizer:
    """A subclass defines `_create_accumulators` and `_append_optimize_op`; this class does the rest.

    `parameters` is a list of tensors, or of groups: dicts with "params" and their own options. A group's
    "learning_rate" multiplies the optimizer's, and any other option `x` stands in for `self._x` during the hooks.
    """

    # Set this in a class whose hook makes the same in-place calls at every step, given the same attributes on
    # `self`. Steps then repeat the recorded launch and skip the hook. It is not inherited by a new hook.
    _update_is_fixed: ClassVar[bool] = False

    def __init__(
        self,
        learning_rate: Any,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        if grad_clip is not None and not callable(grad_clip):
            raise TypeError(f"grad_clip must be a gradient clipping object, got {type(grad_clip).__name__}")
        self._rates = Rates(learning_rate)
        self._weight_decay, self._grad_clip = _check_decay(weight_decay), grad_clip
        self._name = name or type(self).__name__.lower()
        self._multi_precision = False
        self._accumulators: dict[str, dict[Any, Any]] = {}
        self._master_weights: dict[Any, Any] = {}
        self._started: set[Any] = set()
        self._group: Mapping[str, Any] = {}
        self._param_groups = _as_groups(parameters)
        self._parameter_list = [parameter for group in self._param_groups for parameter in group["params"]]
        self._has_parameters = parameters is not None
        self._recorded: tuple[Replay, list[Any]] | None = None

    def __init_subclass__(cls) -> None:
        if "_append_optimize_op" in vars(cls) and "_update_is_fixed" not in vars(cls):
            cls._update_is_fixed = False

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)["_recorded"] = None  # the hook may read this attribute
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recorded": None}

    def _create_accumulators(self, block: Any, parameters: Sequence[Any]) -> None:
        """Call `_add_accumulator` for the state of parameters that are about to get their first update."""

    def _append_optimize_op(self, block: Any, param_and_grad: Pair) -> Any:
        """Update one parameter, by calling an in-place op of `_C_ops`."""
        raise NotImplementedError(f"{type(self).__name__} must define _append_optimize_op")

    def _add_accumulator(
        self, name: str, param: Any, dtype: Any = None, fill_value: float = 0.0, shape: Sequence[int] | None = None
    ) -> Any:
        """State for one parameter, by default of its shape and dtype (float32 for half precision)."""
        dtype = param.dtype.compute if dtype is None else as_dtype(dtype)
        state = builder.variable(
            naming.generate(f"{param.name}_{self._name}_{name}"),
            lambda: _C_ops.full(param.shape if shape is None else shape, float(fill_value), dtype),
            is_parameter=False,
        )
        self._accumulators.setdefault(name, {})[param] = state
        return state

    def _get_accumulator(self, name: str, param: Any) -> Any:
        try:
            return self._accumulators[name][param]
        except KeyError:
            raise KeyError(f"{param.name} has no accumulator {name!r}; add it in _create_accumulators") from None

    def _create_param_lr(self, param_and_grad: Pair) -> Any:
        """The parameter's learning rate, as a one-element tensor."""
        param = param_and_grad[0]
        multiple = self._group.get("learning_rate", 1.0) * getattr(param, "optimize_attr", {}).get("learning_rate", 1.0)
        return self._rates.tensor(multiple, param.dtype.compute)

    def get_lr(self) -> float:
        return self._rates.value()

    def set_lr(self, value: float) -> None:
        if callable(self._rates.source):
            raise RuntimeError("set_lr: the learning rate comes from a scheduler")
        if callable(value):
            raise TypeError(f"set_lr: value must be a float, got {type(value).__name__}")
        self._rates.set(value)

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Reset the parameters' gradients to zeros, or to None."""
        cleared = ZEROED if set_to_zero else None
        for parameter in self._parameter_list:
            if parameter._grad is not None:
                parameter._grad = cleared

    clear_gradients = clear_grad

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        parameters = self._parameter_list
        if not self._has_parameters or isinstance(parameters[0], Value):
            raise RuntimeError("step() needs an optimizer made with eager `parameters`; in a program, use minimize()")
        self._rates.refresh()
        grads = [p._grad if p._tracked else None for p in parameters]
        if self._recorded is not None:
            replay, groups = self._recorded
            if groups == self._options() and replay(grads):
                return
        pairs = [(p, p.grad) for p, grad in zip(parameters, grads, strict=True) if grad is not None]
        group = self._update(pairs)
        if self._update_is_fixed and len(pairs) == len(parameters) and (found := group.replay([g for _, g in pairs])):
            vars(self)["_recorded"] = found, self._options()

    def _options(self) -> list[Any]:
        return [{**group, "params": None} for group in self._param_groups]

    def backward(
        self, loss: Any, startup_program: Any = None, parameters: Iterable[Any] | None = None, no_grad_set: Any = None
    ) -> list[Pair]:
        """(parameter, gradient) pairs. A program gets its backward pass; eager code has run `loss.backward()`."""
        if not isinstance(loss, TensorBase):
            raise TypeError(f"loss must be a tensor, got {type(loss).__name__}")
        if parameters is None and self._has_parameters:
            parameters = self._parameter_list
        if isinstance(loss, Value):
            with builder.program_guard(loss.program, startup_program):  # type: ignore[arg-type]
                return append_backward(loss, parameters, no_grad_set)
        if parameters is None:
            raise RuntimeError("in eager mode, an optimizer needs `parameters`")
        blocked = {item if isinstance(item, str) else item.name for item in no_grad_set or ()}
        return [(p, p.grad) for p in parameters if p._tracked and p.grad is not None and p.name not in blocked]

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Any]:
        """Update the parameters with these gradients, and return the ops that this added to a program."""
        program = builder.default_main_program()
        start = len(program.global_block()._ops)
        self._rates.refresh()
        self._update([pair for pair in params_grads if pair[1] is not None])
        added = [op for op in program.global_block()._ops[start:] if isinstance(op, SpecOp)]
        if added:
            program.before_run.append(self._rates.refresh)
        return added

    def minimize(
        self, loss: Any, startup_program: Any = None, parameters: Iterable[Any] | None = None, no_grad_set: Any = None
    ) -> tuple[list[Any], list[Pair]]:
        """`backward` and then `apply_gradients`. Returns the results of the second and of the first."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        in_program = isinstance(loss, Value)
        with builder.program_guard(loss.program, startup_program) if in_program else contextlib.nullcontext():
            return self.apply_gradients(pairs), pairs

    def _update(self, pairs: Sequence[Pair]) -> Group:
        block = builder.default_main_program().global_block()
        with no_grad(), Group() as launch:
            for group, members in self._by_group(pairs):
                with self._options_of(group):
                    self._start(block, [param for param, _ in members if param not in self._started])
                    for pair in self._adjust_gradients(members):
                        self._append_optimize_op(block, pair)
        return launch

    def _start(self, block: Any, parameters: list[Any]) -> None:
        if not parameters:
            return
        for param in parameters:
            if self._multi_precision and param.dtype.is_half:
                self._master_weights[param] = builder.variable(
                    naming.generate(f"{param.name}_master"),
                    lambda param=param: _C_ops.cast(param, "float32"),  # type: ignore[misc]
                    is_parameter=False,
                )
        self._create_accumulators(block, parameters)
        self._started.update(parameters)

    def _adjust_gradients(self, pairs: list[Pair]) -> list[Pair]:
        """Clip, and then add the decay."""
        pairs = pairs if self._grad_clip is None else self._grad_clip(pairs)
        return [(param, self._decayed(param, grad)) for param, grad in pairs]

    def _decayed(self, param: Any, grad: Any) -> Any:
        decay = getattr(param, "regularizer", None) or self._weight_decay
        if not decay:
            return grad
        return decay(param, grad) if callable(decay) else _C_ops.add(grad, _C_ops.scale(param, decay))

    def _by_group(self, pairs: Sequence[Pair]) -> list[tuple[Mapping[str, Any], list[Pair]]]:
        homes = {param: index for index, group in enumerate(self._param_groups) for param in group["params"]}
        found: dict[int | None, list[Pair]] = {}
        for pair in pairs:
            found.setdefault(homes.get(pair[0]), []).append(pair)
        return [({} if index is None else self._param_groups[index], members) for index, members in found.items()]

    @contextlib.contextmanager
    def _options_of(self, group: Mapping[str, Any]) -> Iterator[None]:
        own = vars(self)
        options = {f"_{key}": value for key, value in group.items() if key not in ("params", "learning_rate")}
        if unknown := sorted(options.keys() - own.keys()):
            raise ValueError(f"{type(self).__name__} has no option {unknown[0][1:]!r}, which a parameter group sets")
        before = {key: own[key] for key in (*options, "_group")}
        own.update(options, _group=group)
        try:
            yield
        finally:
            own.update(before)


def require_range(owner: object, name: str, value: Any, low: float, high: float = float("inf")) -> float:
    """A hyperparameter as a float, if it lies in [low, high)."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{type(owner).__name__}: {name} must be a float, got {type(value).__name__}")
    if not low <= float(value) < high:
        raise ValueError(f"{type(owner).__name__}: {name} must be in [{low}, {high}), got {value}")
    return float(value)


def _check_decay(decay: Any) -> Any:
    if decay is None or callable(decay):
        return decay
    if isinstance(decay, bool) or not isinstance(decay, numbers.Real) or not float(decay) >= 0:
        raise ValueError(f"weight_decay must be a regularizer or a float of at least 0, got {decay!r}")
    return float(decay)


def _as_groups(parameters: Iterable[Any] | None) -> list[dict[str, Any]]:
    if parameters is None:
        return []
    if isinstance(parameters, (TensorBase, Mapping)):
        raise TypeError(f"parameters must be a list of tensors or of groups, got one {type(parameters).__name__}")
    items = list(parameters)
    groups = (
        [dict(item) for item in items] if items and all(isinstance(i, Mapping) for i in items) else [{"params": items}]
    )
    seen: set[int] = set()
    for group in groups:
        if "params" not in group:
            raise ValueError(f"a parameter group needs the key 'params', got {list(group)}")
        group["params"] = [group["params"]] if isinstance(group["params"], TensorBase) else list(group["params"])
        for parameter in group["params"]:
            if not isinstance(parameter, TensorBase):
                raise TypeError(f"parameters must be tensors, got {type(parameter).__name__}")
            if id(parameter) in seen:
                raise ValueError(f"the parameter {parameter.name} is listed twice")
            seen.add(id(parameter))
    if not seen:
        raise ValueError("parameters is empty")
    return groups
