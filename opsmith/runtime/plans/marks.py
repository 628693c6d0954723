"""The decorators with which an op's author says what kind of function each one is."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, Literal, TypeVar, overload

from opsmith.runtime.dtypes import ANY_DTYPE, COMPLEX, FLOATS, DType, as_dtype
from opsmith.runtime.plans.source_snapshots import remember_source

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)
BACKENDS = ("cpu", "cuda")
PARTWISE: Final = "partwise"  # as `on_complex`: the real body serves for each part alone
ComplexForm = Function | Literal["partwise"] | None


class prange:
    """`range`, for a loop whose turns may run on several threads. Numba's `prange` works too."""

    def __new__(cls, *args: int) -> Any:
        return range(*args)

    def __iter__(self) -> Any: ...


class Marked:
    """A function that computes an op. Called directly, it runs as plain Python."""

    def __init__(self, function: Function, dtypes: Iterable[object], check_bounds: bool = True) -> None:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"@{type(self).__name__.lower()} marks a plain function, got {function!r}")
        functools.update_wrapper(self, function)
        remember_source(function)
        self.function = function
        self.name = function.__name__
        self.parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
        self.dtypes = tuple(map(as_dtype, [dtypes] if isinstance(dtypes, str) else dtypes))
        self.check_bounds = check_bounds

    @property
    def is_built_in(self) -> bool:
        return str(self.function.__module__).startswith("opsmith.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} {self.name}>"


class Elementwise(Marked):
    def __init__(
        self,
        function: Function,
        dtypes: Iterable[object],
        fixed: Mapping[str, object],
        check_bounds: bool = True,
        on_complex: ComplexForm = None,
    ) -> None:
        super().__init__(function, dtypes, check_bounds)
        self.fixed: dict[str, DType] = {name: as_dtype(dtype) for name, dtype in fixed.items()}
        if unknown := sorted(self.fixed.keys() - set(self.parameters)):
            raise ValueError(f"{self.name}: `fixed` names {unknown[0]!r}, which is not a parameter")
        # By a parameter's position: what `backward : auto` calls with the arguments and the output's gradient, in
        # place of multiplying that by the slope. It is for a slope that could overflow where the product does not.
        self._gradients: dict[int, Function] = {}
        self.on_complex = on_complex
        if on_complex is not None:
            self.dtypes = tuple(dict.fromkeys((*self.dtypes, *COMPLEX)))
        elif any(dtype.is_complex for dtype in self.dtypes):
            raise ValueError(f"{self.name}: a body sees real numbers only; for complex ones give it `on_complex`")

    @functools.cached_property
    def on_parts(self) -> Elementwise:
        """The function given as `on_complex`, as a body on real numbers."""
        assert callable(self.on_complex)
        form = Elementwise(self.on_complex, FLOATS, {}, self.check_bounds)
        expected = [[f"{x}_re", f"{x}_im"] if f"{x}_re" in form.parameters else [x] for x in self.parameters]
        if list(form.parameters) != [name for names in expected for name in names]:
            raise TypeError(f"{form.name} must have the parameters of {self.name}, with x_re, x_im for a complex x")
        return form

    def splits(self, parameter: str) -> bool:
        """Whether `on_parts` takes this parameter as two."""
        return f"{parameter}_re" in self.on_parts.parameters


class Arraywise(Marked):
    def __init__(self, function: Function, dtypes: Iterable[object] | None) -> None:
        super().__init__(function, FLOATS if dtypes is None else dtypes)
        self.takes_any_dtype = dtypes is None  # as NumPy does; it is then tested and compiled in the floats


class Kernel(Marked):
    def __init__(
        self,
        function: Function,
        dtypes: Iterable[object],
        backend: str,
        threads: int | None = None,
        check_bounds: bool = True,
        check_races: bool = True,
    ) -> None:
        super().__init__(function, dtypes, check_bounds)
        if backend not in (*BACKENDS, "any"):
            raise ValueError(f"{self.name}: unknown back end {backend!r}; use {', '.join(BACKENDS)} or any")
        if threads is not None and not (backend == "cuda" and type(threads) is int and 1 <= threads <= 1024):
            raise ValueError(f"{self.name}: threads is for backend='cuda', and from 1 to 1024, got {threads!r}")
        self.backend, self.threads, self.check_races = backend, threads, check_races

    def serves(self, backend: str) -> bool:
        return self.backend in (backend, "any")


class Lowering(Marked):
    pass


class View(Lowering):
    pass


@overload
def elementwise(function: Function, /) -> Elementwise: ...
@overload
def elementwise(
    *,
    dtypes: Iterable[object] = ...,
    fixed: Mapping[str, object] = ...,
    check_bounds: bool = ...,
    on_complex: ComplexForm = ...,
) -> Callable[[Function], Elementwise]: ...
def elementwise(
    function: Function | None = None,
    /,
    *,
    dtypes: Iterable[object] = FLOATS,
    fixed: Mapping[str, object] = types.MappingProxyType({}),
    check_bounds: bool = True,
    on_complex: ComplexForm = None,
) -> Any:
    """Mark a scalar function: its parameters are `kernel.param`, and it returns one value an output.

    `dtypes` lists what the tensors may be. `fixed` gives a parameter one dtype of its own, as in
    `{"mask": "bool"}`. `check_bounds=False` promises that every index into a table is in range.

    `on_complex` adds the complex dtypes. It is `PARTWISE`, or the same function in real arithmetic: that takes
    `x_re, x_im` for each `x` that may be complex, and returns two parts an output, of which a real one keeps the first.
    """
    return _now_or_later(function, lambda f: Elementwise(f, dtypes, fixed, check_bounds, on_complex))


@overload
def arraywise(function: Function, /) -> Arraywise: ...
@overload
def arraywise(*, dtypes: Iterable[object] | None = ...) -> Callable[[Function], Arraywise]: ...
def arraywise(function: Function | None = None, /, *, dtypes: Iterable[object] | None = None) -> Any:
    """Mark a NumPy function of whole arrays: its parameters are `kernel.param`, and it returns one array an output.

    `dtypes` limits what the op's dtype may be. Half-precision tensors arrive as float32.
    """
    return _now_or_later(function, lambda f: Arraywise(f, dtypes))


@overload
def kernel(function: Function, /) -> Kernel: ...
@overload
def kernel(
    *,
    backend: str = ...,
    dtypes: Iterable[object] = ...,
    threads: int | None = ...,
    name: str | None = ...,
    check_bounds: bool = ...,
    check_races: bool = ...,
) -> Callable[[Function], Kernel]: ...
def kernel(
    function: Function | None = None,
    /,
    *,
    backend: str = "cpu",
    dtypes: Iterable[object] = FLOATS,
    threads: int | None = None,
    name: str | None = None,
    check_bounds: bool = True,
    check_races: bool = True,
) -> Any:
    """Mark a Numba function over C-contiguous arrays: `kernel.param`, then the allocated outputs.

    Half-precision tensors arrive as float32, and complex ones as real arrays with a last axis of 2. On the CPU, a
    keyword-only parameter `workspace` receives 4 MiB of aligned bytes that belong to the running thread.

    With `backend="cuda"` every thread of a grid runs it, in blocks of `threads`. With "any" it is written for the CPU,
    and a GPU gives each turn of its `prange` loop a thread, or runs it on one thread if it has no such loop.

    `name` is what specs call it, so that one module can hold an op's kernels for both back ends.

    An index out of range raises IndexError, and a `prange` loop is split only if its turns are proven independent.
    With `check_bounds=False` the author vouches for the indices, and with `check_races=False` for the turns.
    """
    return _now_or_later(function, lambda f: Kernel(f, dtypes, backend, threads, check_bounds, check_races))


@overload
def lowering(function: Function, /) -> Lowering: ...
@overload
def lowering(*, dtypes: Iterable[object] = ...) -> Callable[[Function], Lowering]: ...
def lowering(function: Function | None = None, /, *, dtypes: Iterable[object] = FLOATS) -> Any:
    """Mark a function that plans an op as launches: a `Context`, `kernel.param`, then the outputs.

    Tensors arrive as `Buffer`s. It fills the outputs, or returns other buffers in their place.
    """
    return _now_or_later(function, lambda f: Lowering(f, dtypes))


@overload
def view(function: Function, /) -> View: ...
@overload
def view(*, dtypes: Iterable[object] = ...) -> Callable[[Function], View]: ...
def view(function: Function | None = None, /, *, dtypes: Iterable[object] = ANY_DTYPE) -> Any:
    """Mark a lowering that gets its outputs as `Meta`s, and returns windows on an input's memory."""
    return _now_or_later(function, lambda f: View(f, dtypes))


def infer_meta(function: F) -> F:
    """Mark a function from `Meta`s and attributes to the outputs' `Meta`s. It raises ValueError for bad input."""
    return function


@overload
def composite(target: str, /) -> Callable[[F], F]: ...
@overload
def composite(target: F, /) -> F: ...
def composite(target: Any, /) -> Any:
    """Mark a rule that expresses an op in other ops: a `_C_ops` namespace, then the rule's arguments.

    An output among the arguments is a flag that says whether it is wanted. `@composite("name")` gives the
    name that specs use, for when a kernel in the same module has it already.
    """
    return (lambda function: function) if isinstance(target, str) else target


def _now_or_later(function: Function | None, mark: Callable[[Function], Marked]) -> Any:
    return mark if function is None else mark(function)
