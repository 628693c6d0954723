"""A function's trace for one kind of call, with what ties it to a later call's arguments."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opsmith.jit.arguments import Arguments
from opsmith.jit.conversion import ConversionError, arrays
from opsmith.jit.conversion.guards import CONTAINERS, MISSING, same
from opsmith.jit.results import Template
from opsmith.jit.structure import attributes_of, rebuild, set_attribute
from opsmith.jit.trace import Feed, Trace
from opsmith.jit.tracer import Tracer
from opsmith.runtime.core.mode import handled_by
from opsmith.runtime.eager.placement import tensor_on_device_of
from opsmith.runtime.ir import builder
from opsmith.runtime.ir.core import Value
from opsmith.runtime.tensor import Tensor
from opsmith.static.input_spec import InputSpec

Specs = Mapping[int, InputSpec]  # by the id of the tensor or array that each describes


class Specialization:
    """The function is traced on copies of the containers and objects that `arguments` has taken apart."""

    prefers_eager_mode: bool

    def __init__(self, name: str, function: Callable[..., Any], arguments: Arguments, specs: Specs) -> None:
        self._name, self._function = name, function
        try:
            self.trace = self._traced(arguments, specs, arrays_are_tensors=False)
        except (TypeError, AttributeError, ConversionError) as error:
            if not arguments.arrays or self._steps.needs_arrays:
                raise
            try:  # perhaps they were passed where only a tensor makes sense
                self.trace = self._traced(arguments, specs, arrays_are_tensors=True)
            except Exception:
                raise error from None
            self.prefers_eager_mode = isinstance(error, ConversionError)
        trace = self.trace
        trace.needs_eager_mode |= self._steps.is_shared and bool(trace._written or trace._aliasing)

    def _traced(self, arguments: Arguments, specs: Specs, *, arrays_are_tensors: bool) -> Trace:
        self._steps = arrays.ArraySteps()
        feeds = [_feed(specs.get(id(x)), f"x{at}", x) for at, x in enumerate(arguments.tensors)]
        trace = Trace(self._name, feeds, functools.partial(self._call, arguments, specs, arrays_are_tensors))
        described = [_spec(specs, x) if isinstance(x, (Tensor, np.ndarray)) else x for x in arguments.leaves]
        trace.arguments = rebuild(arguments.structure, described)[0]
        return trace

    def _call(
        self, arguments: Arguments, specs: Specs, arrays_are_tensors: bool, tracer: Tracer, values: list[Value]
    ) -> Template:
        def feed(array: np.ndarray[Any, Any], number: int) -> Value:
            spec = specs.get(id(arguments.arrays[number])) if number < len(arguments.arrays) else None
            with handled_by(None):
                name, meta, example = _feed(spec, f"x{len(values)}", _as_tensor(array, arguments))
            assert example is not None
            values.append(builder.feed(name, meta))
            tracer.program._bind_to(example._layout.backend, f"argument {name!r} of {self._name}")
            tracer.stand_in(values[-1], example)
            return values[-1]

        state = tracer.recording._trace
        array_tracer = arrays.ArrayTracer(state, arguments.arrays, self._steps, feed)
        given: list[Any] = array_tracer.stand_ins
        originals = map(id, [*arguments.tensors, *arguments.arrays])
        given = list(map(array_tracer.tensor, given)) if arrays_are_tensors else given
        stand_ins = dict(zip(originals, [*values[: len(arguments.tensors)], *given], strict=True))
        stand_ins |= {id(items): items.copy() for items in arguments.sets}
        leaves = [stand_ins.get(id(leaf), leaf) for leaf in arguments.leaves]
        (args, kwargs), copies = rebuild(arguments.structure, leaves)

        objects = [thing for thing in copies if not isinstance(thing, (*CONTAINERS, tuple))]
        state.made.update((id(thing), thing) for thing in objects)
        for leaf in leaves:
            state.reach(leaf)
        state.reach(tuple(copies), guarded=False)
        before = list(map(attributes_of, copies))
        result = tracer.recording.call(self._function, *args, **kwargs)
        array_tracer.restore_feeds()

        stores, given_by_id = list(tracer.recording.stores), {id(thing): thing for thing in copies}
        for at, (holder, name) in enumerate(state.writes):
            if holder in given_by_id:  # an attribute of a container
                stores[at] = _assign, (given_by_id[holder], name, stores[at][1])
        for thing, old in zip(copies, before, strict=True):
            new = attributes_of(thing)
            changed = [name for name in old | new if not same(old.get(name, MISSING), new.get(name, MISSING))]
            stores += [(_assign, (thing, name, new.get(name, MISSING))) for name in changed]
        self._outer, self.prefers_eager_mode = state.outer, state.left_numpy
        self._captured = {tracer.outer[value] for value in tracer.outer.keys() - values}
        return Template(state, result, stores, [*copies, *leaves])

    def also_outer(self, arguments: Arguments) -> list[object]:
        """The parts of the arguments that the function reaches in another way too. No copy can stand for those."""
        found = [x for x in arguments.opened + arguments.sets if id(x) in self._outer and type(x) is not tuple]
        if self._captured and not self._captured.isdisjoint(arguments.tensors):
            found += arguments.instances()
        return found

    def inputs(self, arguments: Arguments) -> tuple[list[Tensor], list[object]] | None:
        """What to call the trace with, if it holds for these arguments."""
        tensors, objects = arguments.tensors, arguments.objects
        if arguments.arrays:
            if (values := self._steps.replay(arguments.arrays)) is None:
                return None
            return tensors + [_as_tensor(values[at], arguments) for at in self._steps.fed], objects + values
        return tensors, objects


def _feed(spec: InputSpec | None, name: str, tensor: Tensor) -> Feed:
    return Feed(name, tensor.meta, tensor) if spec is None else Feed(spec.name or name, spec.meta, tensor)


def _spec(specs: Specs, leaf: Any) -> object:
    if id(leaf) in specs:
        return InputSpec(specs[id(leaf)].meta.shape, specs[id(leaf)].dtype)
    with contextlib.suppress(TypeError, ValueError):  # an array of a dtype that no tensor has
        return InputSpec(leaf.shape, leaf.dtype)
    return NotImplemented


def _as_tensor(array: Any, arguments: Arguments) -> Tensor:
    return tensor_on_device_of(np.asarray(array), arguments.tensors[0] if arguments.tensors else None)


def _assign(change: tuple[object, str, object]) -> None:
    thing, name, value = change
    if value is MISSING:
        object.__delattr__(thing, name)
    else:
        set_attribute(thing, name, value)
