"""`to_static`: a function that is traced into a program, once for each kind of call."""

from __future__ import annotations

import copy
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith.jit.conversion import Recording
from opsmith.jit.trace import Feed, Trace
from opsmith.jit.tracer import Tracer
from opsmith.nn.layer import Layer
from opsmith.runtime import dtypes
from opsmith.runtime.autograd.lock import gradient_lock
from opsmith.runtime.caching import remember
from opsmith.runtime.ir.builder import in_dynamic_mode
from opsmith.runtime.ir.core import Program, Value
from opsmith.runtime.meta import Meta, shapes_agree
from opsmith.runtime.mode import mode, no_grad
from opsmith.runtime.nesting import flatten_nest, rebuild_nest
from opsmith.runtime.places import beside
from opsmith.runtime.tensor import Tensor
from opsmith.static.input_spec import InputSpec

_MAX_SIGNATURES, _MAX_TRACES_EACH = 64, 8
_PLAIN = (bool, int, float, str, bytes, type(None), range, dtypes.DType, np.generic)
_enabled = True


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, every `to_static` function runs as plain eager Python, as for a debugger."""
    global _enabled
    _enabled = bool(enable_to_static_bool)


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: None = None,
    backend: None = None,
    *,
    full_graph: bool = True,
) -> Any:
    """Run a function, or a layer's `forward`, as a program. Also works as a decorator.

    `input_spec` has an InputSpec for each leading tensor argument; sizes that it leaves open share one trace. The
    whole function is always one program, whatever `full_graph` says, and what cannot be converted is an error.
    """
    for name, value in (("build_strategy", build_strategy), ("backend", backend)):
        if value is not None:
            raise NotImplementedError(f"to_static: {name} is not supported")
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
        self._by_signature: dict[Any, list[Trace]] = {}
        self._by_layouts: dict[Any, list[Trace]] = {}  # the same lists, for calls with nothing but tensors
        self._last: Trace | None = None

    def __get__(self, instance: object, owner: type | None = None) -> StaticFunction:
        """As a method, each instance gets traces of its own."""
        if instance is None:
            return self
        cache = vars(instance).setdefault("_static_methods", {})
        if self._name not in cache:
            cache[self._name] = StaticFunction(types.MethodType(self._traced_function, instance), self.input_spec)
        return cache[self._name]  # type: ignore[no-any-return]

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
        try:
            quick = (
                mode.grad_enabled,
                mode.amp,
                dtypes._default,
                *[(x._layout, x._tracked) for x in args],
                len(set(args)),
                *kwargs,
            )
        except (AttributeError, TypeError):
            quick = None
        for trace in self._by_layouts.get(quick, ()):
            if trace.holds(args):
                self._last = trace
                if trace.uses_gradients and not trace.needs_eager_mode:
                    return self._run_exclusively(trace, list(args), args, kwargs)
                return self._traced_function(*args) if trace.needs_eager_mode else trace(list(args))

        leaves, nesting = flatten_nest(self._bind(args, kwargs))
        first = next((leaf for leaf in leaves if isinstance(leaf, Tensor)), None)
        leaves = [beside(leaf, first) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
        tensors = list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Tensor)))
        feeds = self._feeds([leaf for leaf in leaves if isinstance(leaf, Tensor)])
        index = {tensor: position for position, tensor in enumerate(tensors)}
        described = tuple(index[leaf] if isinstance(leaf, Tensor) else _described(leaf) for leaf in leaves)
        kinds = tuple((feeds[tensor].meta, tensor._tracked, tensor._layout.backend) for tensor in tensors)
        signature = (mode.grad_enabled, mode.amp, dtypes._default, nesting, described, kinds)
        traces = self._by_signature.get(signature) or remember(self._by_signature, signature, [], _MAX_SIGNATURES)
        found = next((trace for trace in traces if trace.holds(tensors)), None)
        if found is None:
            found = self._trace([feeds[tensor] for tensor in tensors], nesting, leaves, index)
            traces[:] = [found, *traces[: _MAX_TRACES_EACH - 1]]
        if quick is not None and not kwargs and len(tensors) == len(args):
            remember(self._by_layouts, quick, traces, _MAX_SIGNATURES)
        self._last = found
        if found.uses_gradients and not found.needs_eager_mode:
            return self._run_exclusively(found, tensors, args, kwargs)
        return self._traced_function(*args, **kwargs) if found.needs_eager_mode else found(tensors)

    def _run_exclusively(
        self, trace: Trace, tensors: list[Tensor], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> object:
        """No other thread adds to a `grad` during the run. One may have done so since the trace was chosen."""
        with gradient_lock:
            return trace(tensors) if trace.fits_gradients(tensors) else self(*args, **kwargs)

    def trace_specs(self, input_spec: Sequence[Any] | None) -> Trace:
        """A trace for arguments that are known only by their InputSpecs. It can be looked at and saved."""
        if input_spec is None:
            raise ValueError(f"{self._name} has not been called, and has no input_spec to trace it from")
        leaves, nesting = flatten_nest((tuple(_as_specs(input_spec, flat=False)), {}))
        leaves = [copy.copy(leaf) if isinstance(leaf, InputSpec) else leaf for leaf in leaves]  # one may come twice
        index = {leaf: position for position, leaf in enumerate(x for x in leaves if isinstance(x, InputSpec))}
        feeds = [Feed(spec.name or f"x{position}", spec.meta, None) for spec, position in index.items()]
        with no_grad():
            return self._trace(feeds, nesting, leaves, index)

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

    def _feeds(self, tensors: list[Tensor]) -> dict[Tensor, Feed]:
        specs, feeds = self._specs or [], dict[Tensor, Feed]()
        if len(specs) > len(tensors):
            raise ValueError(
                f"{self._name}: input_spec describes {len(specs)} tensors, and the call has {len(tensors)}"
            )
        for position, tensor in enumerate(tensors):
            name, meta = f"x{position}", tensor.meta
            if position < len(specs):
                name, meta = specs[position].name or name, specs[position].meta
                if tensor.dtype is not meta.dtype or not shapes_agree(tensor.meta.shape, meta.shape):
                    raise ValueError(f"{self._name}: input_spec says that {name!r} is {meta}, got {tensor.meta}")
            feeds.setdefault(tensor, Feed(name, meta, tensor))
        return feeds

    def _trace(self, feeds: list[Feed], nesting: Any, leaves: list[Any], index: dict[Any, int]) -> Trace:
        def call(tracer: Tracer, values: list[Value]) -> Any:
            given = [values[index[x]] if isinstance(x, (Tensor, InputSpec)) else x for x in leaves]
            args, kwargs = rebuild_nest(nesting, given)
            result = tracer.recording.call(self._traced_function, *args, **kwargs)
            after, shape = flatten_nest((args, kwargs))
            if shape != nesting or any(a is not b for a, b in zip(after, given, strict=True)):
                raise NotImplementedError(f"to_static: {self._name} changes a list or a dict that it was given")
            return result

        trace = Trace(self._name, feeds, call)
        specs = [InputSpec(feed.meta.shape, feed.meta.dtype) for feed in feeds]
        described = [specs[index[x]] if isinstance(x, (Tensor, InputSpec)) else x for x in leaves]
        trace.arguments = rebuild_nest(nesting, described)
        return trace


def _as_specs(input_spec: Sequence[Any], *, flat: bool = True) -> list[Any]:
    if not isinstance(input_spec, (list, tuple)):
        raise TypeError(f"input_spec must be a list of InputSpecs or tensors, got {type(input_spec).__name__}")
    leaves, nesting = flatten_nest(list(input_spec))
    leaves = [InputSpec(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    return [leaf for leaf in leaves if isinstance(leaf, InputSpec)] if flat else rebuild_nest(nesting, leaves)


class _Same:
    """Compares by identity, and keeps its object alive so that the identity is not reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _described(leaf: Any) -> Any:
    if isinstance(leaf, (*_PLAIN, slice, Meta)):
        return type(leaf), repr(leaf)
    return (leaf.__func__, _Same(leaf.__self__)) if isinstance(leaf, types.MethodType) else _Same(leaf)
