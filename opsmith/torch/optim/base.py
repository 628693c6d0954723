"""A `torch.optim.Optimizer` whose step is in-place op calls on PyTorch's own memory."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from opsmith.runtime.core.meta import Layout
from opsmith.runtime.core.mode import casting, handled_by, no_grad
from opsmith.runtime.eager.group import BoundLaunch, Group
from opsmith.runtime.eager.group_matcher import GroupMatcher
from opsmith.runtime.planning.copying import copy_into
from opsmith.runtime.tensor import Tensor, tensor_from_array
from opsmith.torch.bridge import borrow, borrow_like, torch_stream, torch_threads

Options = Mapping[str, Any]


class State(NamedTuple):
    """How one tensor of a parameter's state starts. By default it is shaped and laid out like the parameter."""

    value: float | Callable[[torch.Tensor], torch.Tensor] = 0.0  # or a function of the parameter, which makes it
    shape: tuple[int, ...] | None = None
    dtype: Any = None


@dataclass(frozen=True, slots=True)
class Member:
    """One parameter's tensors, as the ops take them."""

    param: Tensor
    state: dict[str, Tensor]
    memory: list[Any]  # how it lay when it was borrowed


class _Launches:
    """What one step leaves for the next. None of it is state: it can be dropped at any time."""

    def __init__(self) -> None:
        self.members: dict[torch.Tensor, Member] = {}
        self.numbers: dict[tuple[int, str, Any, str], tuple[Tensor, float]] = {}
        self.layouts: list[Layout] = []  # of the gradients
        self.key: list[Any] | None = None
        self.bound: BoundLaunch | None = None
        self.matcher: GroupMatcher | None = None


class FusedOptimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """A subclass gives `_state_of` and `_update`. While nothing but the gradients and `_fed` options change, the
    step repeats a recorded launch and calls neither."""

    _fed: tuple[str, ...] = ("lr",)  # the options that reach the op as one-element tensors
    _rate_shape: tuple[int, ...] = (1,)  # a rate that the op broadcasts needs (), to fit a parameter with no axes

    @functools.cached_property
    def _launches(self) -> _Launches:
        """Made late, since PyTorch's copies and pickles keep only its own attributes."""
        return _Launches()

    def _state_of(self, param: torch.Tensor, options: Options) -> dict[str, State]:
        """The state that an update with these options needs."""
        raise NotImplementedError

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Tensor], options: Options, is_new: bool) -> None:
        """Call the op. `is_new` says that some of the state has only just been made."""
        raise NotImplementedError

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self._check(self.defaults | param_group)
        super().add_param_group(param_group)

    def _check(self, options: Options) -> None:
        for name in ("differentiable", "capturable"):
            if options.get(name):
                raise NotImplementedError(f"{type(self).__name__}: {name}=True is not supported")

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. Returns what `closure` does, if one is given."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        launches = self._launches
        groups = [{k: _plain(v) for k, v in group.items() if k != "params"} for group in self.param_groups]
        active = [[p for p in group["params"] if p.grad is not None] for group in self.param_groups]
        params = list(itertools.chain.from_iterable(active))
        what, layouts = f"{type(self).__name__}: a gradient", itertools.chain(launches.layouts, itertools.repeat(None))
        grads = [borrow_like(param.grad, layout, what) for param, layout in zip(params, layouts, strict=False)]
        fixed = [{name: value for name, value in group.items() if name not in self._fed} for group in groups]
        key = [fixed, list(map(len, active)), *map(self._memory_of, params)]
        is_on_gpu = bool(grads) and grads[0]._layout.backend == "cuda"  # a group refuses a mixture
        with handled_by(None), casting(None), no_grad(), torch_stream() if is_on_gpu else torch_threads:
            for (index, name, dtype, backend), (tensor, value) in launches.numbers.items():
                if index < len(groups) and groups[index][name] != value:
                    copy_into(tensor, tensor_from_array(np.array(groups[index][name], dtype.numpy), backend))
                    launches.numbers[index, name, dtype, backend] = tensor, groups[index][name]
            is_repeat, launches.key = key == launches.key, None
            if not (is_repeat and launches.bound and launches.bound(grads)):
                self._launch(launches, groups, active, grads, record=is_repeat)
            launches.key = key
        torch.autograd.graph.increment_version(params)
        return loss

    def _memory_of(self, param: torch.Tensor) -> list[Any]:
        found: list[Any] = [id(param), param.data_ptr(), param.dtype, param.shape, param.stride()]
        for name, value in self.state.get(param, {}).items():
            found += (name, id(value), value.data_ptr()) if isinstance(value, torch.Tensor) else (name, value)
        return found

    def _launch(
        self,
        launches: _Launches,
        groups: list[dict[str, Any]],
        active: list[list[torch.Tensor]],
        grads: list[Tensor],
        *,
        record: bool,
    ) -> None:
        launches.bound, launches.layouts, calls = None, [grad._layout for grad in grads], []
        for index, (options, params) in enumerate(zip(groups, active, strict=True)):
            self._check(options)
            for param in params:
                member, made = self._member(launches, param, options)
                fed = {name: self._number(index, name, options[name], member.param) for name in self._fed}
                calls.append((param, member, options | fed, made))
        with Group(matcher=None if record else launches.matcher) as group:
            for (_, member, options, made), grad in zip(calls, grads, strict=True):
                self._update(member.param, grad, member.state, options, bool(made))
        for param, member, _, made in calls:  # only now, so that a step which fails is still the first
            if made:
                self.state[param].update(made)
            launches.members[param] = Member(member.param, member.state, self._memory_of(param))
        launches.bound = group.bound_launch(grads) if record else None
        launches.matcher = None if record else group.matcher()

    def _number(self, index: int, name: str, value: float, like: Tensor) -> Tensor:
        numbers, key = self._launches.numbers, (index, name, like.dtype.compute, like._layout.backend)
        if key not in numbers:
            shape = self._rate_shape if name == "lr" else (1,)
            numbers[key] = (
                tensor_from_array(np.full(shape, value, like.dtype.compute.numpy), like._layout.backend),
                value,
            )
        return numbers[key][0]

    def _member(self, launches: _Launches, param: torch.Tensor, options: Options) -> tuple[Member, dict[str, Any]]:
        """The parameter's tensors, and the state that it lacked."""
        wanted, known = self._state_of(param, options), launches.members.get(param)
        if known is not None and known.memory == self._memory_of(param) and known.state.keys() == wanted.keys():
            return known, {}
        name, own = type(self).__name__, self.state.get(param, {})
        borrowed = borrow(param, f"{name}: a parameter")
        made = {key: _fresh(param, state) for key, state in wanted.items() if own.get(key) is None}
        state = {key: borrow(made[key] if key in made else own[key], f"{name}: the state {key!r}") for key in wanted}
        return Member(borrowed, state, []), made

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As in PyTorch, except that state which is wider than its parameter stays so."""
        seen: list[dict[str, Any]] = []  # as the user's own hooks leave it
        with self.register_load_state_dict_pre_hook(lambda _, given: seen.append(given)):
            super().load_state_dict(state_dict)
        for saved, group in zip(seen[0]["param_groups"], self.param_groups, strict=True):
            for name, value in self.defaults.items():
                group.setdefault(name, value)
            for number, param in zip(saved["params"], group["params"], strict=True):
                for name, state in self._state_of(param, group).items():
                    if (value := seen[0]["state"].get(number, {}).get(name)) is not None:
                        self.state[param][name] = torch.as_tensor(value).to(param.device, state.dtype or param.dtype)


def wide(param: torch.Tensor) -> Any:
    """The dtype in which a parameter's update is computed."""
    return torch.float64 if param.dtype is torch.float64 else torch.float32


def _plain(value: Any) -> Any:
    """An option with its tensors read and its lists frozen, so that a later change to either shows."""
    if isinstance(value, (list, tuple)):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value


def _fresh(param: torch.Tensor, state: State) -> torch.Tensor:
    if callable(state.value):
        return state.value(param.detach()).to(param.device, state.dtype, copy=True)
    if state.shape is None:
        return torch.full_like(param, state.value, dtype=state.dtype, requires_grad=False)
    return torch.full(state.shape, state.value, dtype=state.dtype or param.dtype, device=param.device)
