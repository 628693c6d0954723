"""`to_static`: a function that is traced into a program, once for each kind of call."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, Protocol, TypeVar, cast, overload

import numpy as np

from opsmith.jit.arguments import Arguments, describe_flat
from opsmith.jit.conversion import ConversionError, Recording
from opsmith.jit.conversion.errors import definition_line
from opsmith.jit.results import Template
from opsmith.jit.specialization import Specialization, Specs
from opsmith.jit.trace import Feed, Trace
from opsmith.jit.tracer import Tracer
from opsmith.nn.layer.layers import Layer
from opsmith.runtime import dtypes
from opsmith.runtime.core.caching import remember
from opsmith.runtime.core.gradient_lock import gradient_lock
from opsmith.runtime.core.meta import Layout, Meta, shapes_agree
from opsmith.runtime.core.mode import in_dynamic_mode, mode, no_grad
from opsmith.runtime.core.nesting import flatten_nest, rebuild_nest
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.tensor import Tensor
from opsmith.static.hints import BuildStrategy, require_strategy
from opsmith.static.input_spec import InputSpec

L = TypeVar("L", bound=Layer)

_MAX_SIGNATURES, _MAX_TRACES_EACH = 64, 8
_Quick = tuple[object, ...]  # the key of a flat call, which ends with each tensor's layout and whether it is tracked
_FIRST_LAYOUT = 5
_enabled = True


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, every `to_static` function runs as plain eager Python, as for a debugger."""
    global _enabled
    _enabled = bool(enable_to_static_bool)


class _Decorator(Protocol):
    @overload
    def __call__(self, function: L) -> L: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[..., object]) -> StaticFunction: ...


@overload
def to_static(  # type: ignore[overload-overlap]  # a layer is callable too
    function: L,
    input_spec: Sequence[Any] | None = None,
    build_strategy: BuildStrategy | None = None,
    backend: Literal["CINN"] | None = None,
    *,
    full_graph: bool = True,
) -> L: ...
@overload
def to_static(
    function: Callable[..., object],
    input_spec: Sequence[Any] | None = None,
    build_strategy: BuildStrategy | None = None,
    backend: Literal["CINN"] | None = None,
    *,
    full_graph: bool = True,
) -> StaticFunction: ...
@overload
def to_static(
    function: None = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: BuildStrategy | None = None,
    backend: Literal["CINN"] | None = None,
    *,
    full_graph: bool = True,
) -> _Decorator: ...
def to_static(
    function: Callable[..., object] | None = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: BuildStrategy | None = None,
    backend: Literal["CINN"] | None = None,
    *,
    full_graph: bool = True,
) -> Callable[..., object]:
    """Run a function, or a layer's `forward`, as a program. Also works as a decorator.

    `input_spec` has an InputSpec for each leading tensor argument; sizes that it leaves open share one trace. The
    whole function is always one program, whatever `full_graph` says, and what cannot be converted is an error. Its
    ops are always fused, whatever `build_strategy` and `backend` say.
    """
    require_strategy("to_static", build_strategy)
    if backend not in (None, "CINN"):
        raise ValueError(f"to_static: backend must be None or 'CINN', got {backend!r}")
    if function is None:
        return functools.partial(to_static, input_spec=input_spec)
    if isinstance(function, Layer):
        function.forward = StaticFunction(function.forward, input_spec)  # type: ignore[method-assign]
        return function
    if not callable(function):
        raise TypeError(f"to_static: expected a function or a Layer, got {type(function).__name__}")
    return StaticFunction(function, input_spec)


class StaticFunction:
    _traced_function: Callable[..., Any]
    input_spec: Sequence[Any] | None

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None = None) -> None:
        if isinstance(function, StaticFunction):
            input_spec = input_spec or function.input_spec
            function = function._traced_function
        functools.update_wrapper(self, function, updated=())
        self._traced_function, self.input_spec = function, input_spec
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._specs = None if input_spec is None else _as_specs(input_spec)
        self._by_signature: dict[Any, list[Specialization]] = {}
        self._by_layouts: dict[Any, list[Trace]] = {}  # for calls with nothing but tensors and plain values
        self._by_fixed_sizes: dict[Hashable, list[Trace]] = {}  # the same, whatever the sizes of free axes
        self._by_identity: dict[int, object] = {}  # arguments for which no copy can stand
        self._last: Trace | None = None

    def __get__(self, instance: object, owner: type | None = None) -> StaticFunction:
        """As a method, each instance gets traces of its own."""
        if instance is None:
            return self
        methods: _Methods | None = vars(instance).get("_static_methods")
        if methods is None or methods.instance is not instance:  # a shallow copy starts with the original's
            methods = vars(instance)["_static_methods"] = _Methods(instance)
        if self not in methods.bound:
            methods.bound[self] = StaticFunction(types.MethodType(self._traced_function, instance), self.input_spec)
        return methods.bound[self]

    def _for_copy(self, original: Layer, twin: Layer) -> StaticFunction:
        """What a shallow copy of a converted layer has as its `forward`."""
        method = self._traced_function
        if not (isinstance(method, types.MethodType) and method.__self__ is original):
            return self
        return StaticFunction(types.MethodType(method.__func__, twin), self.input_spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return StaticFunction, (self._traced_function, self.input_spec)

    @property
    def dygraph_function(self) -> Callable[..., Any]:
        """The function as it was written."""
        return self._traced_function

    @property
    def main_program(self) -> Program:
        """The program of the latest call, or else the one that `input_spec` gives."""
        return (self._last or self.trace_specs(self.input_spec)).program

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not _enabled or mode.handler is not None:
            return self._inline(args, kwargs)
        tensors, layouts = [*args], [(x._layout, x._tracked) for x in args if isinstance(x, Tensor)]
        others: tuple[object, ...] | None = ()
        if kwargs or len(layouts) < len(args):
            tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
            layouts = [(x._layout, x._tracked) for x in tensors]
            others = None if kwargs and self._specs else describe_flat(args, kwargs)
        quick = (mode.grad_enabled, mode.amp, dtypes._default, others, len(set(tensors)), *layouts)
        for trace in self._by_layouts.get(quick) or self._for_new_sizes(quick, others):
            may_run_eagerly = trace.needs_eager_mode or trace.can_refuse
            if trace.uses_gradients and not may_run_eagerly:
                with gradient_lock:  # taken first, so that a training step checks its gradients only once
                    if trace.holds(tensors):
                        self._last = trace
                        return trace(tensors)
            elif trace.holds(tensors):
                self._last = trace
                return self._run(trace, tensors, (), args, kwargs) if may_run_eagerly else trace(tensors)
        if len(self._by_identity) > _MAX_SIGNATURES:
            self._by_identity.clear()
        is_flat = others is not None and len(set(tensors)) == len(tensors)
        return self._call_by_signature(*self._bind(args, kwargs), quick if is_flat else None)

    def _for_new_sizes(self, quick: _Quick, others: object) -> Sequence[Trace]:
        """The traces of calls that differ from this one only on free axes."""
        traces = self._by_fixed_sizes.get(self._fixed_sizes(quick)) if self._specs and others is not None else None
        return remember(self._by_layouts, quick, traces, _MAX_SIGNATURES) if traces else ()

    def _fixed_sizes(self, quick: _Quick) -> Hashable:
        key = list(quick)
        for at, spec in zip(range(_FIRST_LAYOUT, len(key)), self._specs or (), strict=False):
            layout, tracked = cast("tuple[Layout, bool]", key[at])
            sizes = [size for size, declared in zip(layout.shape, spec.meta.shape, strict=False) if declared != -1]
            key[at] = tracked, layout.dtype, layout.backend, len(layout.shape), *sizes
        return tuple(key)

    def _call_by_signature(self, args: tuple[Any, ...], kwargs: dict[str, Any], quick: _Quick | None) -> Any:
        arguments = Arguments(args, kwargs, self._by_identity)
        self._by_identity.update(arguments.unopened)
        specs = self._match_specs(args, kwargs, arguments) if self._specs else {}
        metas = [(specs.get(id(x), x).meta, x._tracked, x._layout.backend) for x in arguments.tensors]
        shapes = [specs[id(x)].meta if id(x) in specs else x.shape for x in arguments.arrays]
        context = mode.grad_enabled, mode.amp, dtypes._default
        signature = (*context, arguments.structure, arguments.described, *metas, *shapes)
        kept = self._by_signature.get(signature) or remember(self._by_signature, signature, [], _MAX_SIGNATURES)
        for found in kept:
            inputs = None if found.also_outer(arguments) else found.inputs(arguments)
            if inputs is not None and found.trace.holds(inputs[0]):
                break
        else:
            try:
                found = Specialization(self._name, self._traced_function, arguments, specs)
                needed = found.also_outer(arguments)
            except Exception:  # the function may need an object itself, and not its copy
                if not (needed := arguments.instances()):
                    raise
            if needed:
                self._by_identity.update((id(thing), thing) for thing in needed)
                return self._call_by_signature(args, kwargs, None)
            if (inputs := found.inputs(arguments)) is None:
                raise definition_line(self._traced_function).error("NumPy calls on an argument cannot be repeated")
            kept[:] = [found, *kept[: _MAX_TRACES_EACH - 1]]
        if quick is not None:
            traces = [x.trace for x in kept if not x.prefers_eager_mode]
            remember(self._by_layouts, quick, traces, _MAX_SIGNATURES)
            if self._specs:
                remember(self._by_fixed_sizes, self._fixed_sizes(quick), traces, _MAX_SIGNATURES)
        self._last = found.trace
        if found.prefers_eager_mode:
            before = found.trace.effects_so_far(inputs[0])
            try:
                return self._traced_function(*args, **kwargs)
            except (TypeError, AttributeError):  # an array has to be a tensor there, as it is in the program
                if found.trace.effects_so_far(inputs[0]) != before or not found.trace.holds(inputs[0]):
                    raise
            found.prefers_eager_mode = False
        return self._run(found.trace, *inputs, args, kwargs)

    def _run(
        self,
        trace: Trace,
        tensors: list[Tensor],
        objects: Sequence[object],
        args: tuple[object, ...],
        kwargs: dict[str, object],
    ) -> object:
        """A run that the program cannot follow is repeated in eager mode, unless it may have had an effect."""
        if not (trace.needs_eager_mode or trace.misses_a_path(tensors)):
            try:
                if not trace.uses_gradients:
                    return trace(tensors, objects)
                with gradient_lock:  # another thread may have added to a `grad` since the trace was chosen
                    return trace(tensors, objects) if trace.fits_gradients(tensors) else self(*args, **kwargs)
            except ConversionError:
                if trace.has_effects:
                    raise
        return self._traced_function(*args, **kwargs)

    def trace_specs(self, input_spec: Sequence[Any] | None) -> Trace:
        """A trace for arguments that are known only by their InputSpecs. It can be looked at and saved."""
        if input_spec is None:
            raise ValueError(f"{self._name} has not been called, and has no input_spec to trace it from")
        leaves, nesting = flatten_nest(tuple(_as_specs(input_spec, flat=False)))
        specs = [leaf for leaf in leaves if isinstance(leaf, InputSpec)]

        def call(tracer: Tracer, values: list[Value]) -> Template:
            remaining, recording = iter(values), tracer.recording
            args = rebuild_nest(nesting, [next(remaining) if isinstance(x, InputSpec) else x for x in leaves])
            result = recording.call(self._traced_function, *args)
            return Template(recording._trace, result, recording.stores)

        with no_grad():
            return Trace(self._name, [Feed(x.name or f"x{at}", x.meta, None) for at, x in enumerate(specs)], call)

    def _inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not _enabled or in_dynamic_mode():
            return self._traced_function(*args, **kwargs)
        recording = mode.handler.recording if isinstance(mode.handler, Tracer) else Recording()
        result = recording.call(self._traced_function, *args, **kwargs)
        for setter, value in () if isinstance(mode.handler, Tracer) else recording.stores:
            setter(value)
        return result

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """Keywords in their positions, where `input_spec` expects them."""
        if not (kwargs and self._specs):
            return args, kwargs
        bound = inspect.signature(self._traced_function).bind(*args, **kwargs)
        return bound.args, bound.kwargs

    def _match_specs(self, args: tuple[Any, ...], kwargs: dict[str, Any], arguments: Arguments) -> Specs:
        """`input_spec` describes the leading tensors and arrays. Those in objects count if the others are too few."""
        specs = self._specs or []
        given = [x for x in flatten_nest((args, kwargs))[0] if isinstance(x, (Tensor, np.ndarray))]
        if len(specs) > len(given):
            given = [x for x in arguments.leaves if isinstance(x, (Tensor, np.ndarray))]
        if len(specs) > len(given):
            raise ValueError(f"{self._name}: input_spec describes {len(specs)} tensors, and the call has {len(given)}")
        matched: dict[int, InputSpec] = {}
        for position, (spec, x) in enumerate(zip(specs, given, strict=False)):
            meta = x.meta if isinstance(x, Tensor) else Meta(x.shape, dtypes.as_dtype(x.dtype))
            if meta.dtype is not spec.meta.dtype or not shapes_agree(meta.shape, spec.meta.shape):
                name = spec.name or f"x{position}"
                raise ValueError(f"{self._name}: input_spec says that {name!r} is {spec.meta}, got {meta}")
            matched.setdefault(id(x), spec)
        return matched


class _Methods:
    """An instance's `to_static` methods. A deep copy or a pickle of the instance starts without any."""

    def __init__(self, instance: object = None) -> None:
        self.instance = instance
        self.bound: dict[StaticFunction, StaticFunction] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Methods, ()


def _as_specs(input_spec: Sequence[Any], *, flat: bool = True) -> list[Any]:
    if not isinstance(input_spec, (list, tuple)):
        raise TypeError(f"input_spec must be a list of InputSpecs or tensors, got {type(input_spec).__name__}")
    leaves, nesting = flatten_nest(list(input_spec))
    leaves = [InputSpec(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    return [leaf for leaf in leaves if isinstance(leaf, InputSpec)] if flat else rebuild_nest(nesting, leaves)
