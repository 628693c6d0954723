"""Limited-memory BFGS. Its steps depend on losses that the host reads, so it works only eagerly."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NoReturn

from opsmith import tensor
from opsmith.nn.utils.parameters import parameters_to_vector, vector_to_parameters
from opsmith.optimizer.argument_types import GradClip, LearningRate, Parameters, WeightDecay
from opsmith.optimizer.line_search import Point, strong_wolfe
from opsmith.optimizer.optimizer import Optimizer
from opsmith.runtime.core.mode import casting, enable_grad, in_dynamic_mode, mode, no_grad
from opsmith.runtime.tensor import Tensor

Closure = Callable[[], Tensor]


@dataclass
class _State:
    """The names are those of Paddle's state dict. No tensor here is ever written."""

    func_evals: int = 0
    n_iter: int = 0
    d: Tensor | None = None  # the last direction, and the step that was taken along it
    alpha: float = 0.0
    prev_flat_grad: Tensor | None = None
    old_sk: list[Tensor] = field(default_factory=list)  # changes of the parameters, oldest first
    old_yk: list[Tensor] = field(default_factory=list)  # and of the gradient
    ro: list[float] = field(default_factory=list)  # one over the product of each pair
    H_diag: float = 1.0


class LBFGS(Optimizer):
    """A quasi-Newton method for a loss that is the same at each evaluation (Liu and Nocedal, 1989).

    One `step(closure)` makes up to `max_iter` iterations, and starts none after `max_eval` calls of the closure.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: Literal["strong_wolfe"] | None = None,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, None, name)
        if weight_decay or grad_clip or any(group.keys() != {"params"} for group in self._param_groups):
            raise NotImplementedError("LBFGS takes no weight_decay, grad_clip or group options; put them in the loss")
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"LBFGS: line_search_fn must be None or 'strong_wolfe', got {line_search_fn!r}")
        if min(max_iter, history_size) < 1:
            raise ValueError(f"LBFGS: max_iter and history_size must be positive, got {max_iter} and {history_size}")
        self.max_iter, self.max_eval = max_iter, max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.history_size, self.line_search_fn, self._state = history_size, line_search_fn, _State()

    def step(self, closure: Closure) -> Tensor:  # type: ignore[override]
        """`closure` clears the gradients, calls `backward()` on the loss and returns it. This returns the first one."""
        if not in_dynamic_mode():
            raise NotImplementedError("LBFGS works only eagerly; its closure may call a to_static function")
        self._require_eager_parameters()
        policy, state = mode.amp, self._state
        limit = state.func_evals + self.max_eval

        def evaluate() -> Tensor:
            state.func_evals += 1
            with enable_grad(), casting(policy):
                return closure()

        with no_grad(), casting(None):
            first = evaluate()
            loss, grad = float(first), self._gradient()
            for left in reversed(range(self.max_iter)):
                if _largest(grad) <= self.tolerance_grad:
                    break
                direction = self._direction(grad)
                size = self.get_lr() * (1 if state.n_iter else min(1.0, 1 / float(grad.abs().sum())))
                start = Point(0.0, loss, _dot(grad, direction), grad)
                state.n_iter += 1
                state.d, state.prev_flat_grad, state.alpha = direction, grad, 0.0
                if start.slope > -self.tolerance_change:
                    break
                origin = parameters_to_vector(self._trained())
                probe = functools.partial(self._probe, evaluate, origin, direction)
                if self.line_search_fn is not None:
                    point = strong_wolfe(probe, start, size, self.tolerance_change / _largest(direction))
                else:
                    point = probe(size) if left else start._replace(step=size)  # nothing would use the last one
                state.alpha, loss, grad = point.step, point.loss, point.grad
                vector_to_parameters(origin + direction * point.step, self._trained())
                has_stalled = min(_largest(direction) * point.step, abs(loss - start.loss)) < self.tolerance_change
                if has_stalled or state.func_evals >= limit:
                    break
        return first

    def _trained(self) -> list[Tensor]:
        return [param for param in self._parameter_list if not param.stop_gradient]

    def _gradient(self) -> Tensor:
        return parameters_to_vector(tensor.zeros_like(x) if x.grad is None else x.grad for x in self._trained())

    def _probe(self, evaluate: Closure, origin: Tensor, direction: Tensor, step: float) -> Point:
        vector_to_parameters(origin + direction * step, self._trained())
        loss, grad = float(evaluate()), self._gradient()
        return Point(step, loss, _dot(grad, direction), grad)

    def _direction(self, grad: Tensor) -> Tensor:
        """Learn from the last step, and multiply by the estimate of the inverse Hessian in the two-loop recursion."""
        state = self._state
        if state.d is not None and state.prev_flat_grad is not None:
            s, y = state.d * state.alpha, grad - state.prev_flat_grad
            if (curvature := _dot(y, s)) > 1e-10:
                kept = -self.history_size
                state.old_sk, state.old_yk = [*state.old_sk, s][kept:], [*state.old_yk, y][kept:]
                state.ro, state.H_diag = [*state.ro, 1 / curvature][kept:], curvature / _dot(y, y)
        history, direction, weights = list(zip(state.old_sk, state.old_yk, state.ro, strict=True)), -grad, []
        for s, y, ro in reversed(history):
            weights.append(s.dot(direction) * ro)
            direction = direction - y * weights[-1]
        direction = direction * state.H_diag
        for s, y, ro in history:
            direction = direction + s * (weights.pop() - y.dot(direction) * ro)
        return direction

    def state_dict(self) -> dict[str, dict[str, object]]:
        return {"state": dict(vars(self._state))}

    def set_state_dict(self, state_dict: Mapping[str, Mapping[str, object]]) -> None:
        known, given = vars(_State()), state_dict.get("state", {})
        if missing := sorted(known.keys() - given.keys()):
            raise ValueError(f"LBFGS: the state dict lacks {', '.join(missing)}")
        state, size = _State(**{key: given[key] for key in known}), sum(x.size for x in self._trained())  # type: ignore[arg-type]
        if state.d is not None and state.d.size != size:
            raise ValueError(f"LBFGS: the state is for {state.d.size} elements, and the parameters have {size}")
        self._state = state

    load_state_dict = set_state_dict

    def apply_gradients(self, params_grads: Iterable[object]) -> NoReturn:
        raise NotImplementedError("LBFGS evaluates the loss itself; call step(closure)")

    def minimize(self, loss: object, *args: object, **kwargs: object) -> NoReturn:
        self.apply_gradients(())


def _dot(a: Tensor, b: Tensor) -> float:
    return float(a.dot(b))


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())
