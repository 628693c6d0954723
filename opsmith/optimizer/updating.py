"""One update of all parameters: the groups' options, the hooks of a subclass, and one launch for their calls."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from opsmith.nn.clip import Scratch
from opsmith.optimizer.accumulators import Accumulators
from opsmith.optimizer.argument_types import GradClip, LearningRate, Parameters, WeightDecay
from opsmith.optimizer.gradients import Gradients, ready_for_update
from opsmith.optimizer.groups import as_groups, multiples_of, parameters_of
from opsmith.optimizer.rates import Rates
from opsmith.optimizer.recording import Answer, Recorder
from opsmith.optimizer.tables import ByParameter
from opsmith.runtime.autograd.selected_rows import SelectedRows, has_rows, stored_parts
from opsmith.runtime.core.caching import rebinds
from opsmith.runtime.core.mode import casting, handled_by, no_grad
from opsmith.runtime.eager.group import BoundLaunch, Group
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Block, Value
from opsmith.runtime.ir.gradients.presence import skip_unless
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.utils.hyperparameters import number_in, require_range

Pair = tuple[Any, Any]
Check = Callable[[object, str, Any], Any]
fraction: Check = functools.partial(require_range, high=1)


class Updater(Accumulators):
    """A part of `Optimizer`: what its subclasses define and call, and the update that calls them."""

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
        super().__init__(name)
        self._recorder = Recorder()
        self._rates = Rates(learning_rate)
        self._checks: dict[str, Check] = {"learning_rate": require_range}
        self._weight_decay = self._option("weight_decay", weight_decay, _check_decay)
        self._grad_clip = self._option("grad_clip", grad_clip, _check_clip)
        self._multi_precision = False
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

    # One update

    @contextlib.contextmanager
    def _skipped_if(self, flag: Any) -> Iterator[None]:
        """Updates inside the block do nothing while the bool `flag` is set. The host does not look at it."""
        self._recorder.skip = flag
        try:
            yield
        finally:
            self._recorder.skip = None

    def _update(self, pairs: Sequence[Pair], *, record: bool = False) -> BoundLaunch | None:
        """Make every tensor that is needed, and then update in one group. `record` asks for a way to repeat that."""
        block, recorder = builder.default_main_program().global_block(), self._recorder
        if recorder.rebinds != rebinds[0]:
            self._follow_parameters()
            recorder.rebinds = rebinds[0]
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


def _check_decay(owner: object, name: str, decay: Any) -> Any:
    return decay if decay is None or callable(decay) else require_range(owner, name, decay)


def _check_clip(owner: object, name: str, clip: Any) -> Any:
    if clip is not None and not callable(clip):
        raise TypeError(f"{type(owner).__name__}: {name} must be a gradient clip, got {type(clip).__name__}")
    return clip
