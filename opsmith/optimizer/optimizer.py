"""What all optimizers share: groups, state, the learning rate, and one launch for each step."""

from __future__ import annotations

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, cast

from opsmith import _C_ops
from opsmith.nn.clip import Scratch
from opsmith.optimizer import state
from opsmith.optimizer.argument_types import GradClip, LearningRate, Parameters, WeightDecay
from opsmith.optimizer.gradients import Gradients, ready_for_update
from opsmith.optimizer.groups import as_groups, multiples_of, parameters_of
from opsmith.optimizer.lr import LRScheduler
from opsmith.optimizer.paddle_hooks import PaddleHooks
from opsmith.optimizer.rates import Rates
from opsmith.optimizer.recording import Answer, RecordedStep, Recorder
from opsmith.optimizer.tables import ByParameter
from opsmith.runtime.autograd.selected_rows import SelectedRows, has_rows, stored_parts
from opsmith.runtime.core import naming
from opsmith.runtime.core.caching import rebinds
from opsmith.runtime.core.mode import casting, handled_by, in_dynamic_mode, mode, no_grad
from opsmith.runtime.dtypes import as_dtype
from opsmith.runtime.eager.group import BoundLaunch, Group
from opsmith.runtime.eager.placement import move_in_place, place_of
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Block, Program, Value
from opsmith.runtime.ir.gradients.presence import skip_unless
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.ops.argument_types import DTypeLike
from opsmith.runtime.tensor import ZEROED, Tensor, TensorBase
from opsmith.utils.hyperparameters import number_in, require_range

if TYPE_CHECKING:
    from opsmith.jit.tracer import Tracer

Pair = tuple[Any, Any]
Check = Callable[[object, str, Any], Any]
fraction: Check = functools.partial(require_range, high=1)


class Optimizer(PaddleHooks):
    """A subclass defines `_create_accumulators` and `_append_optimize_op`; this class does the rest.

    `parameters` is a list of tensors, or of groups: dicts with "params" and their own options. A group's
    "learning_rate" multiplies the optimizer's, and any other option `x` stands in for `self._x` during the hooks.
    """

    # Set this in a class whose hook makes the same in-place calls at every step, given the same attributes on
    # `self`. Steps then repeat the recorded launch and skip the hook. It is not inherited by a new hook.
    _update_is_fixed: ClassVar[bool] = False

    def __init__(
        self,
        learning_rate: LearningRate,
        parameters: Parameters | None = None,
        weight_decay: WeightDecay | None = None,
        grad_clip: GradClip | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._recorder = Recorder()
        self._rates = Rates(learning_rate)
        self._checks: dict[str, Check] = {"learning_rate": require_range}
        self._weight_decay = self._option("weight_decay", weight_decay, _check_decay)
        self._grad_clip = self._option("grad_clip", grad_clip, _check_clip)
        self._name = name or type(self).__name__.lower()
        self._multi_precision = False
        self._accumulators: dict[str, dict[Any, Any]] = {}
        self._master_weights: dict[Tensor, Tensor] = {}
        self._owners: dict[TensorBase, Tensor] = {}  # the parameter of each master weight
        self._started: dict[Any, None] = {}
        self._group: Mapping[str, Any] = {}
        self._param_groups = [] if parameters is None else as_groups(parameters)
        self._parameter_list = parameters_of(self._param_groups)
        self._initial_multiples = multiples_of(self._param_groups)

    def __init_subclass__(cls) -> None:
        hooks = {"_append_optimize_op", "_finish_update", "_update_param_group"}
        if not hooks.isdisjoint(vars(cls)) and "_update_is_fixed" not in vars(cls):
            cls._update_is_fixed = False

    def __setattr__(self, name: str, value: Any) -> None:
        if "_recorder" in vars(self):
            self._recorder.forget()  # the hook may read this attribute
        super().__setattr__(name, ByParameter(value) if name == "_master_weights" else value)

    def __deepcopy__(self, memo: dict[int, Any]) -> Optimizer:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        for old, new in zip(self._parameter_list, twin._parameter_list, strict=True):
            new.name = old.name  # an option may be a function of the name
        return twin

    # For subclasses

    def _create_accumulators(self, block: Block, parameters: Sequence[Tensor]) -> None:
        """Call `_add_accumulator` for the state of parameters that are about to get their first update."""

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> Any:
        """Update one parameter, by calling an in-place op of `_C_ops`."""
        raise NotImplementedError(f"{type(self).__name__} must define _append_optimize_op")

    def _finish_update(self, block: Block, parameters_and_grads: list[Pair]) -> None:
        """Called after `_append_optimize_op` has been called for each of these pairs."""

    def _option(self, name: str, value: Any, check: Check = require_range) -> Any:
        """A checked option, by default a float of at least 0. A group's own value must pass the same check.

        A one-element tensor is kept, and the hooks see the float that it holds at each step.
        """
        self._checks[name] = check
        checked = self._checked(name, value)
        return value if isinstance(value, TensorBase) else checked

    def _checked(self, name: str, value: object) -> object:
        if name not in self._checks or isinstance(value, Value):  # the op takes that as an operand, or refuses it
            return value
        if isinstance(value, Tensor):
            tensor, value = value, number_in(self, name, value)
            answer = Answer(f"the tensor given as {name}", lambda: number_in(self, name, tensor) == value, True)
            self._recorder.answers.append(answer)
        return self._checks[name](self, name, value)

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: DTypeLike | None = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: object = None,
        device: object = None,
    ) -> Any:
        """State for one parameter, by default of its shape and dtype (float32 for half precision).

        It is dense and on the parameter's device, whatever Paddle's `type` and `device` say.
        """
        param = self._owners.get(param, param)
        dtype = param.dtype.compute if dtype is None else as_dtype(dtype)
        value = fill_value if isinstance(fill_value, Value) else float(fill_value)
        table = self._accumulators.setdefault(name, ByParameter())
        if param not in table:
            table[param] = builder.variable(
                naming.generate(f"{param.name}_{self._name}_{name}"),
                lambda: _C_ops.full(param.shape if shape is None else shape, value, dtype, place_of(param)),
                is_parameter=False,
            )
        return table[param]

    def _create_master_weight(self, param: Tensor) -> Tensor:
        """The float32 copy of a half-precision parameter, which is made at the first call."""
        if param not in self._master_weights:
            name, initial = f"{param.name}_master", functools.partial(_C_ops.cast, param, "float32")
            master = builder.variable(naming.generate(name), initial, is_parameter=False)
            self._master_weights[param], self._owners[master] = master, param
        return self._master_weights[param]

    def _add_accumulators(self, parameters: Sequence[Any], *zeros: str, **scalars: float) -> None:
        """For each parameter, zeros of its shape under these names, and one-element state with these values."""
        for param in parameters:
            for name in zeros:
                self._add_accumulator(name, param)
            for name, value in scalars.items():
                self._add_accumulator(name, param, fill_value=value, shape=[1])

    def _get_accumulator(self, name: str, param: Any) -> Any:
        try:
            return self._accumulators[name][self._owners.get(param, param)]
        except KeyError:
            raise KeyError(f"{param.name} has no accumulator {name!r}; add it in _create_accumulators") from None

    def _get_accumulators(self, param: Any, *names: str) -> list[Any]:
        """The parameter's state under these names, with None for what it lacks."""
        return [self._accumulators.get(name, {}).get(param) for name in names]

    def _master(self, param: Any) -> tuple[Any, bool]:
        """An op's `master_param` and `multi_precision`."""
        master = self._master_weights.get(param)
        return master, master is not None

    def _create_param_lr(self, param_and_grad: Pair, lr_ratio: Callable[[Tensor], float] | None = None) -> Any:
        """The parameter's learning rate, as a one-element tensor, times what `lr_ratio` says before each step."""
        param = param_and_grad[0]
        backend = param._layout.backend if isinstance(param, Tensor) else None
        with handled_by(None):
            ratio = None if lr_ratio is None else self._rates.ratio(lr_ratio, param)
        return self._rates.tensor(self._rate_multiple(param), param.dtype.compute, backend, ratio)

    def _ask(self, option: str, function: Callable[..., object], *arguments: object) -> bool:
        """The answer of a user's function. No recorded step, trace or program is repeated once it has changed."""
        answer = Answer(option, functools.partial(function, *arguments), bool(function(*arguments)))
        self._recorder.answers.append(answer)
        return answer.given

    def _rate_multiple(self, param: Any) -> float:
        own = param.optimize_attr.get("learning_rate", 1.0)
        multiple = self._group.get("learning_rate", 1.0) * require_range(self, "a parameter's learning_rate", own)
        return float(multiple)

    def _decay_of(self, param: Any) -> Any:
        """The regularizer, or the L2 coefficient, whose term is added to the gradient before the hook sees it."""
        own = param.regularizer
        return self._weight_decay if own is None else _check_decay(self, "a parameter's regularizer", own)

    # For users

    @property
    def _learning_rate(self) -> Any:
        """The float or the scheduler."""
        return self._rates.source

    @_learning_rate.setter
    def _learning_rate(self, source: Any) -> None:
        self._rates.set(source)

    def get_lr(self) -> float:
        return self._rates.value()

    def set_lr(self, value: float) -> None:
        if callable(self._rates.source):
            raise RuntimeError("set_lr: the learning rate comes from a scheduler or a tensor")
        if callable(value):
            raise TypeError(f"set_lr: value must be a float, got {type(value).__name__}; see set_lr_scheduler")
        self._rates.set(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: scheduler must be an LRScheduler, got {type(scheduler).__name__}")
        self._rates.set(scheduler)

    def _add_param_group(self, param_group: Mapping[str, Any]) -> None:
        groups = self._param_groups + as_groups([param_group])
        self._parameter_list, self._param_groups = parameters_of(groups), groups
        self._initial_multiples += multiples_of(groups[-1:])

    def state_dict(self) -> dict[str, Any]:
        """The accumulators and master weights themselves, keyed by position, and the state of the learning rate."""
        return state.state_of(self)

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a saved state, or raise ValueError and change nothing if it does not fit."""
        state.load_state(self, state_dict)

    load_state_dict = set_state_dict

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Reset the parameters' gradients to zeros, or to None. One that is stored as rows always becomes None."""
        self._announce()
        cleared = ZEROED if set_to_zero else None
        if SelectedRows.have_been_made or mode.handler is not None:
            for parameter in self._parameter_list:
                if parameter._grad is not None and parameter._grad._rows is not None:
                    parameter._grad = None
        for parameter in self._parameter_list:
            if parameter._grad is not None:
                parameter._grad = cleared

    clear_gradients = clear_grad

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        self._require_eager_parameters()
        if not in_dynamic_mode():  # inside to_static
            self.apply_gradients(self._current_gradients())
            return
        self._rates.refresh()
        if self._recorder.replay():
            return
        parameters = vars(self)["_parameter_list"] = parameters_of(self._param_groups)  # they may have been edited
        pairs = [(param, param.grad) for param in parameters if param._tracked and param._grad is not None]
        if launch := self._update(pairs, record=self._update_is_fixed and self._recorder.is_worth_recording()):
            active = [param for param, _ in pairs]
            recorder = self._recorder
            step = RecordedStep(launch, parameters, active, self._settings(), self._rates.lent, recorder.answers)
            recorder.keep(step)

    def backward(
        self,
        loss: TensorBase,
        startup_program: Program | None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> list[Pair]:
        """(parameter, gradient) pairs. A program gets its backward pass; eager code has run `loss.backward()`."""
        if not isinstance(loss, TensorBase):
            raise TypeError(f"loss must be a tensor, got {type(loss).__name__}")
        if parameters is None and self._parameter_list:
            parameters = self._parameter_list
        if isinstance(loss, Value) and getattr(mode.handler, "makes_variables", True):
            from opsmith.autograd.ir_backward import append_backward  # eager start-up does without it

            with builder.program_guard(loss.program, startup_program):  # type: ignore[arg-type]
                return append_backward(loss, parameters, no_grad_set)
        if parameters is None:
            raise RuntimeError("in eager mode, an optimizer needs `parameters`")
        blocked = {item if isinstance(item, str) else item.name for item in no_grad_set or ()}
        pairs = [(p, _gradient_of(p)) for p in parameters if p._tracked and p.name not in blocked]
        return [pair for pair in pairs if pair[1] is not None]

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[SpecOp]:
        """Update the parameters with these gradients, and return the ops that this added to a program."""
        program = builder.default_main_program()
        start = len(program.global_block()._ops)
        self._rates.refresh()
        self._update([pair for pair in params_grads if pair[1] is not None])
        self._announce()
        added = [op for op in program.global_block()._ops[start:] if isinstance(op, SpecOp)]
        if added:
            program.before_run.append(self._rates.refresh)
            for answer in self._recorder.answers:
                if getattr(mode.handler, "makes_variables", True):
                    program.before_run.append(answer.require)
                else:
                    cast("Tracer", mode.handler).recording.watch_result(answer.holds)
        return added

    def minimize(
        self,
        loss: TensorBase,
        startup_program: Program | None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[SpecOp], list[Pair]]:
        """`backward` and then `apply_gradients`. Returns the results of the second and of the first."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        in_program = isinstance(loss, Value)
        if not in_program and parameters is None and not no_grad_set:
            Optimizer.step(self)  # the same update, but it can be replayed
            return [], pairs
        with builder.program_guard(loss.program, startup_program) if in_program else contextlib.nullcontext():
            return self.apply_gradients(pairs), pairs

    # One update

    @contextlib.contextmanager
    def _skipped_if(self, flag: Any) -> Iterator[None]:
        """Updates inside the block do nothing while the bool `flag` is set. The host does not look at it."""
        self._recorder.skip = flag
        try:
            yield
        finally:
            self._recorder.skip = None

    def _require_eager_parameters(self) -> None:
        if not self._parameter_list or isinstance(self._parameter_list[0], Value):
            raise RuntimeError("step() needs an optimizer made with eager `parameters`; in a program, use minimize()")

    def _announce(self) -> None:
        """A function that is being traced must learn which gradients and settings it depends on."""
        if mode.handler is not None:
            mode.handler.before_gradient_access(self._parameter_list, self)

    def _current_gradients(self) -> list[Pair]:
        parameters, is_eager = parameters_of(self._param_groups), in_dynamic_mode()
        return [(param, param.grad if is_eager else _gradient_of(param)) for param in parameters if param._tracked]

    def _update(self, pairs: Sequence[Pair], *, record: bool = False) -> BoundLaunch | None:
        """Make every tensor that is needed, and then update in one group. `record` asks for a way to repeat that."""
        block, recorder = builder.default_main_program().global_block(), self._recorder
        if recorder.rebinds != rebinds[0]:
            self._follow_parameters()
        self._rates.begin_update()
        recorder.scratch, recorder.answers = Scratch(recorder.scratch), []
        work = []
        with no_grad(), casting(None):
            doubtful = {param: grad for param, grad in pairs if isinstance(grad, Value) and grad.presence}
            pairs = [(param, ready_for_update(grad) if has_rows(grad) else grad) for param, grad in pairs]
            for group, members in self._by_group(pairs):
                with self._options_of(group):
                    self._start([param for param, _ in members])
                    pieces = self._grad_clip, self._decay_of, self._master_weights, recorder.scratch
                    work.append((group, Gradients(members, *pieces)))
            record = record and all(gradients.is_fixed for _, gradients in work)
            for grad in () if all(gradients.is_fixed for _, gradients in work) else doubtful.values():
                builder.current_builder().before_presence_test(grad)  # a user's clip has seen it
            with Group(recorder.skip, None if record else recorder.matcher) as calls:
                for group, gradients in work:
                    with self._options_of(group):
                        self._append_updates(block, gradients.apply(block), doubtful)
        recorder.matcher = None if record else calls.matcher()
        grads = [grad for _, grad in pairs]
        if not record or any(isinstance(grad, SelectedRows) and grad._has_dense_form and grad._rows for grad in grads):
            return None  # a dense form is made anew at each step, and the launch has the address of this one
        return calls.bound_launch(stored_parts(grads))

    def _append_updates(self, block: Block, pairs: list[Pair], doubtful: Mapping[TensorBase, Value]) -> None:
        """A parameter in `doubtful` is left alone, with its state, on the runs where it has no gradient."""
        later: dict[tuple[int, ...], list[Pair]] = {}
        for pair in pairs:
            if pair[0] in doubtful:
                later.setdefault(tuple(map(id, doubtful[pair[0]].presence)), []).append(pair)
        self._call_hooks(block, [pair for pair in pairs if pair[0] not in doubtful] if later else pairs)
        # The flags come first, so that these updates are neighbours and share a launch.
        skips = [skip_unless(doubtful[members[0][0]].presence) for members in later.values()]
        for skip, members in zip(skips, later.values(), strict=True):
            with builder.skipping_if(skip):
                self._call_hooks(block, members)

    def _call_hooks(self, block: Block, pairs: list[Pair]) -> None:
        for pair in pairs:
            self._append_optimize_op(block, pair)
        self._finish_update(block, pairs)

    def _follow_parameters(self) -> None:
        """Bring the state to the devices that its parameters have been moved to."""
        for table in (*self._accumulators.values(), self._master_weights):
            for param, held in table.items():
                if isinstance(param, Tensor) and isinstance(held, Tensor):
                    move_in_place(held, param._layout.backend)
        self._recorder.rebinds = rebinds[0]

    def _start(self, parameters: Sequence[Any]) -> None:
        """Make the state that these parameters of the present group lack."""
        for param in parameters if self._multi_precision else ():
            if param.dtype.is_half:
                self._create_master_weight(param)
            if isinstance(master := self._master_weights.get(param), Tensor):
                param._master = weakref.ref(master)
        if new := [param for param in parameters if param not in self._started]:
            self._already_create_accumulator.difference_update(param.name for param in new)
            self._create_accumulators(builder.default_main_program().global_block(), new)
            self._started.update(dict.fromkeys(new))

    def _by_group(self, pairs: Sequence[Pair]) -> list[tuple[Mapping[str, Any], list[Pair]]]:
        homes = {param: index for index, group in enumerate(self._param_groups) for param in group["params"]}
        found: dict[int | None, list[Pair]] = {}
        for pair in pairs:
            found.setdefault(homes.get(pair[0]), []).append(pair)
        return [({} if index is None else self._param_groups[index], members) for index, members in found.items()]

    @contextlib.contextmanager
    def _options_of(self, group: Mapping[str, Any]) -> Iterator[None]:
        own = vars(self)
        tensors = {key: own[f"_{key}"] for key in self._checks if isinstance(own.get(f"_{key}"), Tensor)}
        checked = {key: self._checked(key, value) for key, value in (tensors | dict(group)).items()}
        # A class that has Paddle's `_default_dict` takes on those options itself.
        handled = ("params", "learning_rate", *own.get("_default_dict", ()))
        options = {f"_{key}": value for key, value in checked.items() if f"_{key}" in own or key not in handled}
        if unknown := sorted(options.keys() - own.keys()):
            raise ValueError(f"{type(self).__name__} has no option {unknown[0][1:]!r}, which a parameter group sets")
        has_options = not group.keys() <= {"params", "learning_rate"}
        before = {key: own[key] for key in (*options, "_group")}
        try:
            if has_options:
                self._update_param_group(checked)
            own.update(options, _group=checked)
            yield
        finally:
            if has_options:
                self._update_param_group({"params": []})
            own.update(before)

    def _settings(self) -> list[object]:
        """The containers that an update depends on, and that can change without an attribute of `self` being set."""
        pieces = [self._grad_clip, self._weight_decay, *(param.regularizer for param in self._parameter_list)]
        pieces += [group.get(key) for group in self._param_groups for key in ("grad_clip", "weight_decay")]
        objects = {id(piece): vars(piece) for piece in pieces if hasattr(piece, "__dict__")}
        return [self._param_groups, *objects.values()]


def _gradient_of(param: Tensor) -> TensorBase | None:
    return param.grad if in_dynamic_mode() else builder.current_builder().gradient_for_update(param)


def _check_decay(owner: object, name: str, decay: Any) -> Any:
    return decay if decay is None or callable(decay) else require_range(owner, name, decay)


def _check_clip(owner: object, name: str, clip: Any) -> Any:
    if clip is not None and not callable(clip):
        raise TypeError(f"{type(owner).__name__}: {name} must be a gradient clip, got {type(clip).__name__}")
    return clip
