"""One tracing of a function: its program, when that still holds, and how to run it as the function would have run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from opsmith.jit.conversion.checks import has_effects, uncaught
from opsmith.jit.conversion.guards import same
from opsmith.jit.gradient import Differentiated, RefusingNode, depends_on, has_hooks
from opsmith.jit.results import Template
from opsmith.jit.sharing import Sharing
from opsmith.jit.tracer import Tracer, own_leaves
from opsmith.jit.tracking import append_flags
from opsmith.runtime.autograd.aliasing import adopt_history, base_of, link_view
from opsmith.runtime.autograd.scaling import Scaled, scaling_of, with_scaling
from opsmith.runtime.autograd.selected_rows import Rows, SelectedRows, has_rows, stored_parts
from opsmith.runtime.core.caching import rebinds
from opsmith.runtime.core.lists import flatten
from opsmith.runtime.core.meta import Meta
from opsmith.runtime.core.mode import mode
from opsmith.runtime.core.roles import roles
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.aliases import Aliases
from opsmith.runtime.ir.core import Value
from opsmith.runtime.ir.execution.routine import Routine
from opsmith.runtime.ir.gradients.presence import any_of
from opsmith.runtime.ir.spec_op import SpecOp
from opsmith.runtime.options import edits
from opsmith.runtime.tensor import Tensor


class Feed(NamedTuple):
    name: str
    meta: Meta
    example: Tensor | None


class _Place(NamedTuple):
    """Where a run finds a tensor: among its arguments, among its results, or as one fixed object."""

    kind: str
    at: Any


class Trace:
    arguments: Any  # (args, kwargs) with an InputSpec for each tensor, from which `jit.save` can trace it again

    def __init__(self, name: str, feeds: Sequence[Feed], call: Callable[[Tracer, list[Value]], Template]) -> None:
        """`call` runs the function on a value for each feed. It may add further feeds to that list."""
        tracer = Tracer()
        state = tracer.recording._trace
        state.calls_python, self._handlers = True, state.passed_handlers
        self.name, self.program, self._guards = name, tracer.program, tracer.recording.guards
        self.outputs: list[Value] = []
        with builder.appending_to(self.program.global_block(), tracer):
            self.feeds = [builder.feed(feed.name, feed.meta) for feed in feeds]
            for value, feed in zip(self.feeds, feeds, strict=True):
                if feed.example is not None:
                    self.program._bind_to(feed.example._layout.backend, f"argument {feed.name!r} of {name}")
                    tracer.stand_in(value, feed.example)
            try:
                self._template = call(tracer, self.feeds)
                presences = {tensor: tracer.presence_of(tensor) for tensor in tracer.initial_grads}
            finally:
                final_grads = tracer.restore_gradients()
            final_grads = {tensor: _copied(grad) for tensor, grad in final_grads.items()}
            self._places = {value: _Place("argument", index) for index, value in enumerate(self.feeds)}
            self._places |= {x: _Place("fixed", t) for x, t in tracer.outer.items() if x not in self._places}
            self._leaves = list(map(self._place_of, self._template.values))
            sparse = {tensor: grad for tensor, grad in final_grads.items() if has_rows(grad)}
            grad_places = {tensor: self._place_of(grad) for tensor, grad in final_grads.items() if tensor not in sparse}
            row_places = {tensor: self._places_of_rows(grad) for tensor, grad in sparse.items()}
            flags = {frozenset(found): found for found in presences.values() if found}
            flag_places = {kind: self._place_of(any_of(found)) for kind, found in flags.items()}
            self._required = [(self._place_of(flag), message) for flag, message in tracer.required]
            self._note_writes(tracer)
            meet_in_a_region = self._note_views(tracer)
            self._note_scalings()
            in_doubt = append_flags(self.program.global_block(), self.outputs)
            self._doubtful_results = [(index, self._place_of(flag)) for index, flag in in_doubt.items()]

        owner = {tensor: self._places[value] for value, tensor in reversed(tracer.outer.items())}
        owner = {tensor: owner.get(tensor, _Place("fixed", tensor)) for tensor in tracer.initial_grads}
        self._grad_states = [(owner[tensor], _state(grad)) for tensor, grad in tracer.initial_grads.items()]
        self.uses_gradients = bool(self._grad_states)
        self._grad_feeds = [owner[tensor] for tensor in tracer.grad_feeds]
        sharers: dict[Scaled, list[_Place]] = {}
        for tensor in tracer.grad_feeds:
            if isinstance(scaling := tracer.initial_grads[tensor]._scaling, Scaled):
                sharers.setdefault(tracer.scalings[scaling], []).append(owner[tensor])
        self._scale_feeds = list(sharers.values())  # for each, the tensors whose gradients come in at that scale
        self._grad_results = [(owner[tensor], place) for tensor, place in grad_places.items()]
        self._row_results = [(owner[tensor], *places) for tensor, places in row_places.items()]
        self._doubtful_grads = [
            (place, [owner[tensor] for tensor, found in presences.items() if frozenset(found) == kind])
            for kind, place in flag_places.items()
        ]
        self._captured = [place.at for place in self._places.values() if place.kind == "fixed"]
        self._metas, self._epochs = self._describe_captured(), (rebinds[0], edits[0])
        self._updated = [place.at for place, _ in self._grad_states if place.kind == "fixed"]
        self._options = _options(self._updated)
        self._guard_tensors(tracer)

        # The function's own changes of stop_gradient. Those of a fixed tensor are among its stores as well, but a
        # gradient is linked before these are made.
        self._flipped = [
            (self._places[value], tracked)
            for value, tracked in tracer.tracks.items()
            if tracked != tracer.outer[value]._tracked and (tracked or self._places[value].kind == "argument")
        ]
        places = {value: index for index, value in enumerate(self.feeds)}
        self._facts = [(places[x], question, answer) for x, question, answer in state.facts if x in places]
        self._note_identities(tracer)
        sources = tracer.sources()
        self._sources = [self._places[value] for value in sources]
        self._differentiated_for = [self._places[value] for value in tracer.differentiated_for]
        fed_grads = flatten(tracer.grad_feeds.values())
        inputs = [*self.feeds, *fed_grads, *(cast(Value, scaling.factor) for scaling in sharers)]
        ops = self.program.global_block().ops
        self._tracked = [index for index, value in enumerate(self.outputs) if value._tracked and sources]
        positions = {op: position for position, op in enumerate(ops)}
        self._tracked.sort(key=lambda index: positions[self.outputs[index].get_defining_op()])
        self._differentiated = None
        self._no_gradient = f"to_static({name}) calls backward() itself, so its results have no further gradient"
        try:
            if self._tracked and not tracer.ran_backward:
                self._differentiated = Differentiated(
                    f"to_static({name})", self.program, inputs, self.outputs, sources, self._copies
                )
        except RuntimeError as error:  # as in eager mode, it matters only if somebody asks for the gradient
            self._no_gradient = f"to_static({name}): {error}"
        # The program cannot give these what eager mode would, so the caller runs the function itself in its place.
        self.needs_eager_mode = (
            tracer.needs_eager_mode or self._returns_a_leaf or (meet_in_a_region and self._differentiated is not None)
        )
        self.needs_eager_mode |= not self._template.is_complete
        self.can_refuse = state.can_refuse or bool(self._differentiated_for)
        self.has_effects = bool(self._written or self._grad_feeds) or has_effects(self.program)
        self._routine = Routine(ops, inputs, self.outputs, backend=self.program._backend, keeps_copies=True)

    def _guard_tensors(self, tracer: Tracer) -> None:
        """A backward() in the program serves only leaves with no hooks."""
        for tensor in (*self._captured, *self._updated):
            tracer.recording.watch_attributes(tensor, "_tracked")
        self._leaf_arguments: list[tuple[int, bool]] = []
        for value, tensor in tracer.receivers.items():
            kind, at = self._places[value]
            if kind == "fixed":
                tracer.recording.watch_attributes(tensor, "_hooks", "_edge")
            else:
                self._leaf_arguments.append((at, tensor._master_grad))

    def _note_identities(self, tracer: Tracer) -> None:
        """An argument whose `grad` is used may also be a tensor that the function names. It then has one for both."""
        named = {*self._captured, *tracer.named}
        for (kind, at), _ in self._grad_states:
            if kind == "argument":
                example = tracer.outer[self.feeds[at]]
                self._facts.append((at, lambda x: x if x in named else None, example if example in named else None))

    def _describe_captured(self) -> list[Any]:
        """With the program's back end, which is the default one if no tensor binds it."""
        return [self.program._backend, *((x.meta, x._follows or x._layout.backend) for x in self._captured)]

    def _place_of(self, leaf: Any) -> _Place:
        if not isinstance(leaf, Value):
            return _Place("fixed", leaf)
        value = builder.adopt(leaf)
        while isinstance(value.op, SpecOp) and (
            same := [b for a, b, wrote in value.op._shared() if wrote and a is value]
        ):
            value = same[0]  # as in eager mode, an in-place op returns the very tensor that it was given
        if value not in self._places:
            self._places[value] = _Place("result", len(self.outputs))
            self.outputs.append(value)
        return self._places[value]

    def _places_of_rows(self, grad: Value) -> tuple[_Place, _Place]:
        assert grad._rows is not None
        grad._rows.values._scaling = grad._scaling
        return self._place_of(grad._rows.indices), self._place_of(grad._rows.values)

    def _note_scalings(self) -> None:
        """The scale of a result is a result too, since the scaler may move on before that is unscaled."""
        self._scaled = [(at, found) for at, x in enumerate(self.outputs) if (found := x.loss_scaling or x._scaling)]
        self._scales = {x: self._place_of(x.factor) for _, x in self._scaled if isinstance(x, Scaled)}

    def _note_writes(self, tracer: Tracer) -> None:
        """Find the outer tensors that are written, and those whose history a write changes."""
        ops = self.program.global_block().ops
        aliases = Aliases(ops)
        recorded = {
            aliases.root(old)
            for op in self.program.global_block().walk()
            if isinstance(op, SpecOp) and op.inplace and op._records and not op.definition.name.endswith("_")
            for _, old, written in op._shared()
            if written and old._tracked
        }
        leaves = {value for value in own_leaves(ops) if aliases.root(value) not in recorded}
        self._returns_a_leaf = not leaves.isdisjoint(self.outputs)  # whose `grad` the caller may read
        self._written = [self._places[value] for value in tracer.outer if aliases.is_written(value)]
        # Their gradient was built for a reshape that is a view, which that of a strided tensor may not be.
        reshaped = recorded & {
            aliases.root(old)
            for op in self.program.global_block().walk()
            if isinstance(op, SpecOp) and op._records and "IdentityTrait" in op.definition.traits
            for _, old, written in op._shared()
            if not written
        }
        self._reshaped = [self._places[value] for value in tracer.outer if aliases.root(value) in reshaped]
        self._rewritten: list[tuple[_Place, _Place]] = []
        self._copies: dict[Value, Value] = {}
        for value in tracer.outer:
            if value.successor is not None:
                raise NotImplementedError(f"to_static: {self.name} reshapes an outer tensor in place")
            if aliases.root(value) in recorded:
                self._copies[copy := roles.copy(value)] = value
                self._rewritten.append((self._places[value], self._place_of(copy)))
        fixed = [place.at._storage for place in self._places.values() if place.kind == "fixed"]
        self._fixed_storages = set(fixed)
        self._written_storages = {place.at._storage for place in self._written if place.kind == "fixed"}
        if sum(storage in self._written_storages for storage in fixed) > len(self._written_storages):
            raise _aliased(self.name)
        outer = set(map(aliases.root, [*tracer.outer, *flatten(tracer.grad_feeds.values())]))
        self._aliasing = [index for index, value in enumerate(self.outputs) if aliases.root(value) in outer]

    def _note_views(self, tracer: Tracer) -> bool:
        """Find the results that may be views of an outer tensor, or of the same one as another result.

        Returns whether two results meet inside a branch or a loop, where no tensor of the caller can stand for that.
        """
        sharing, views = Sharing(self.program.global_block()), dict[Value, list[int]]()
        for index, output in enumerate(self.outputs):
            for base in sharing.bases(output):
                views.setdefault(base, []).append(index)
        do_meet = sharing.meet_in_a_region(self.outputs)
        self._views = [
            (self._place_of(base), index)
            for base, found in views.items()
            if base in tracer.outer or len(found) > 1
            for index in found
        ]
        return do_meet

    def holds(self, arguments: Sequence[Tensor]) -> bool:
        for at, question, answer in self._facts:
            if not same(question(arguments[at]), answer):
                return False
        if self._epochs != (rebinds[0], edits[0]):
            if self._describe_captured() != self._metas or _options(self._updated) != self._options:
                return False
            self._epochs = rebinds[0], edits[0]
        if self.uses_gradients and not self.fits_gradients(arguments):
            return False
        for at, master_grad in self._leaf_arguments:
            if not arguments[at].is_leaf or arguments[at]._hooks or arguments[at]._master_grad != master_grad:
                return False
        return self._guards.hold()

    def fits_gradients(self, arguments: Sequence[Tensor]) -> bool:
        """Whether each `grad` that it uses is absent, cleared or present, as when it was traced."""
        for (kind, at), state in self._grad_states:
            grad = (at if kind == "fixed" else arguments[at])._grad
            if grad is not state and _state(grad) != state:
                return False
        for places in self._scale_feeds:
            if len({(at if kind == "fixed" else arguments[at])._grad._scaling for kind, at in places}) > 1:
                return False
        return True

    def misses_a_path(self, arguments: Sequence[Tensor]) -> bool:
        """Whether it takes the gradient for an outer tensor that has a hook, or that another one is or comes from."""
        for place in self._differentiated_for:
            places = [place, *(source for source in self._sources if source is not place)]
            target, *others = [at if kind == "fixed" else arguments[at] for kind, at in places]
            if has_hooks(target) or depends_on(others, target):
                return True
        return False

    def effects_so_far(self, arguments: Sequence[Tensor]) -> list[object]:
        """What differs once the function has written to an outer tensor or a `grad`."""
        places = [*self._written, *(place for place, _ in self._grad_states)]
        tensors = [at if kind == "fixed" else arguments[at] for kind, at in places]
        tensors += [tensor._grad for tensor in tensors if isinstance(tensor._grad, Tensor)]
        return [(tensor._rows or tensor._storage, tensor.inplace_version) for tensor in tensors]

    def __call__(self, arguments: list[Tensor], objects: Sequence[object] = ()) -> Any:
        results: list[Tensor] = []

        def find(place: _Place) -> Any:
            kind, at = place
            return results[at] if kind == "result" else at if kind == "fixed" else arguments[at]

        for place, tracked in self._flipped:
            find(place).stop_gradient = not tracked
        if self._written:
            self._check_writes(arguments, find)
            for journal in mode.journals:
                for place in self._written:
                    journal.note_write(find(place))
        inputs = arguments + stored_parts([find(x)._grad for x in self._grad_feeds]) if self._grad_feeds else arguments
        for places in self._scale_feeds:
            inputs.append(find(places[0])._grad._scaling.factor)
        for prepare in self.program.before_run:
            prepare()
        try:
            if self._differentiated is not None:
                results = self._differentiated(inputs, list(map(find, self._sources)))
            else:
                results = self._routine(inputs)
        except Exception as error:
            if refusal := uncaught(self._handlers, error):
                raise refusal from error
            raise
        if self._differentiated is None:
            for index in self._aliasing:
                results[index] = results[index].detach()
            origins = list(map(find, self._sources)) if self._tracked else []
            for index in self._tracked:  # each may be computed from those before it
                RefusingNode(origins, [results[index]], [self._no_gradient])
                origins = [results[index]]
        for index, flag in self._doubtful_results:
            if not find(flag):
                results[index] = results[index].detach()
        if self._scaled:
            scales: dict[object, Scaled] = {x: Scaled(find(place)) for x, place in self._scales.items()}
            for at, scaling in self._scaled:
                is_loss = self.outputs[at].loss_scaling is not None
                results[at] = with_scaling(results[at], scales.get(scaling, scaling), is_loss=is_loss)
        for place, message in self._required:
            if not find(place):
                raise ValueError(message)
        for place, index in self._views:
            if (base := find(place)) is not results[index]:
                link_view(base, results[index])
        for target, value in self._rewritten:
            adopt_history(find(target), find(value))
        for (kind, at), grad in self._grad_results:
            (at if kind == "fixed" else arguments[at])._grad = grad.at if grad.kind == "fixed" else find(grad)
        for place, indices, values in self._row_results:
            tensor = find(place)
            tensor._grad = SelectedRows(Rows(find(indices), find(values), tensor.shape[0]))
            tensor._grad._scaling, tensor._grad._writes_at_update = find(values)._scaling, 0
        for flag, owners in self._doubtful_grads:
            for place in () if find(flag) else owners:
                find(place)._grad = None
        if self._template.is_one_tensor:
            return find(self._leaves[0])
        return self._template.fill(list(map(find, self._leaves)), objects)

    def _check_writes(self, arguments: list[Tensor], find: Callable[[_Place], Any]) -> None:
        storages = [tensor._storage for tensor in arguments]
        if not self._written_storages.isdisjoint(storages):
            raise _aliased(self.name)
        for kind, at in self._written if len(self._written) > len(self._written_storages) else ():
            if kind == "argument" and (storages.count(storages[at]) > 1 or storages[at] in self._fixed_storages):
                raise _aliased(self.name)
        if not all(find(place).is_contiguous() for place in self._reshaped):
            raise NotImplementedError(
                f"to_static: {self.name} reshapes and writes a tensor that needs a gradient and is not contiguous; "
                "pass its contiguous() copy"
            )
        for base in (base_of(find(target)) for target, _ in self._rewritten):
            if mode.grad_enabled and base._tracked and base.is_leaf:
                raise ValueError(f"{self.name} writes to a leaf that needs a gradient, which only no_grad() allows")


def _state(grad: Any) -> Any:
    if not isinstance(grad, Tensor):
        return grad
    kind = grad.meta if grad._rows is None else (grad.meta, Rows)
    if grad._scaling is None:
        return kind
    return kind, Scaled if isinstance(grad._scaling, Scaled) else scaling_of(grad)


def _copied(grad: Any) -> Any:
    """A constant that became a gradient must not be the same tensor at every call."""
    return grad._map_values(roles.copy) if isinstance(grad, Tensor) else grad


def _options(parameters: Any) -> list[Any]:
    return [(dict(p.optimize_attr), id(p.regularizer), p.need_clip, p._master_grad) for p in parameters]


def _aliased(name: str) -> Exception:
    return NotImplementedError(f"to_static: {name} writes to a tensor that shares memory with another that it uses")
