"""Kernels in the styles that authors write them, against the same functions run as plain Python."""

import contextlib
import math
import threading
import traceback

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opsmith.runtime import KernelCompileError, elementwise, kernel, prange
from opsmith.runtime.compiler.differentiate import tangent
from tests.cpu.harness import prepare, run

X = np.array([-1.7, -0.4, 0.62, 2.3])
MIXED, LISTED = (1.0, 2, 0.5), [1.0, 2.0]


def mapped(body, *more, x=X):
    out = np.empty_like(x)
    run(lambda ctx, x, out: ctx.map(elementwise(body), x, *more, out=out), x, out)
    return out


def launched(function):
    out = np.zeros_like(X)
    run(lambda ctx, x, out: ctx.launch(kernel(function), x, out=out), X, out)
    return out


def affine(value, scale=2.0, *, shift=0.5):
    return value * scale + shift


def activate(value, mode):
    if mode == "square":
        return value * value
    raise ValueError(f"unknown mode {mode}")


def keywords(x):
    return affine(x, shift=x) + affine(scale=x, value=x) + affine(x, x)


def own_keyword(x, *, gain=1.5):
    return x * gain


def truth_values(x, absent):
    return (x and True) + (x or True) + x * (absent or 2.0)


def coefficients(x):
    first, _, last = MIXED
    first = first * x
    for c in MIXED:
        first = first * x + c
    for c in LISTED:
        first = first * x + c
    return first + last


def matches(x, case):
    match case:
        case 1:
            return x * x * x
        case _:
            return x


def modes(x, mode):
    return activate(x, mode)


def numpy_scalars(x):
    bounded = np.clip(x, -1, 1) + np.maximum(x, 0) + np.minimum(0.3, x) + np.where(x > 0, np.square(x), -x)
    return bounded + np.arctan(x) * np.sign(x) + np.logaddexp(x, 1.0) + math.cbrt(x) + math.fmod(x, 0.7)


def quantum(x, bits):
    return x * 2**-bits + 2**bits


def weighted(x, weights, shape):
    total = shape[1] * len(shape)
    for weight in weights:
        total += weight * x
    return total


STYLES = [
    (keywords,),
    (own_keyword,),
    (truth_values, None),
    (coefficients,),
    (matches, 1),
    (modes, "square"),
    (numpy_scalars,),
    (quantum, 3),
    (weighted, (0.5, 2.0), (4, 5, 6)),
]


@pytest.mark.parametrize("style", STYLES, ids=lambda style: style[0].__name__)
def test_a_body_and_its_derivative_agree_with_python(style):
    body, *more = style
    plain, slope = np.vectorize(lambda x: body(x, *more)), tangent(body, (0,))
    assert_allclose(mapped(body, *more), plain(X))
    assert_allclose([slope(1.0, x, *more) for x in X], (plain(X + 1e-6) - plain(X - 1e-6)) / 2e-6, rtol=1e-6)


def test_a_plan_calls_python_between_its_launches_on_the_callers_thread():
    threads = set()

    def sort(source, target):
        threads.add(threading.get_ident())
        if source[0] < 0:
            raise LookupError("a negative start")
        target[...] = np.sort(source)

    def lower(ctx, x, out):
        doubled = ctx.scratch(x.shape, x.dtype)
        ctx.map(elementwise(affine), x, 2.0, out=doubled)
        for half in ctx.each(range(2)):
            ctx.on_host(sort, doubled[half::2], out=out[half::2])

    x, out = np.random.default_rng(0).random(200_000), np.zeros(200_000)
    plan = prepare(lower, x, out)
    for start in (0.3, -1, 0.9):
        x[0] = start
        with pytest.raises(LookupError, match="a negative start") if start < 0 else contextlib.nullcontext():
            plan()
            assert_array_equal(out, np.sort((2 * x + 0.5).reshape(-1, 2), 0).ravel())
    assert threads == {threading.get_ident()}


def test_a_host_call_that_fails_leaves_no_array_on_freed_memory():
    def inner(array):
        raise KeyError

    def fail(source, target):
        try:
            inner(source)
        except KeyError as error:
            raise LookupError from error

    plan = prepare(lambda ctx, x, out: ctx.on_host(fail, x[::2], out=out[::2]), np.zeros(8), np.zeros(8))
    with pytest.raises(LookupError) as caught:
        plan()
    errors = caught.value, caught.value.__cause__
    frames = {f.f_code.co_name: f.f_locals for error in errors for f, _ in traceback.walk_tb(error.__traceback__)}
    assert frames["fail"] == frames["inner"] == {}


def test_numpy_extremes_keep_a_nan():
    assert np.isnan(mapped(lambda x: np.maximum(0, np.minimum(x, 1)), x=np.array([np.nan])))


def test_a_body_that_can_only_raise_raises():
    with pytest.raises(ValueError, match="unknown mode cube"):
        mapped(activate, "cube")


def test_a_fractional_power_of_an_integer_is_not_zero():
    with pytest.raises(ValueError, match=r"write it as 10\.0"):
        mapped(lambda x, digits: x * 10**digits, -2)


def appends(x):
    terms = [1.0]
    terms.append(x)
    return terms[1]


def names_in_passing(x):
    if (y := x * 3) > 0:
        return y
    return x


def tries(x):
    try:
        return x * x
    except Exception:
        return 0.0


@pytest.mark.parametrize("body", [appends, names_in_passing, tries])
def test_what_cannot_be_differentiated_is_refused(body):
    with pytest.raises(KernelCompileError, match="cannot differentiate"):
        tangent(body, (0,))


def comprehends(x, out):
    out[:] = np.array([value * 2 for value in x])


def has_inner_function(x, out):
    def twice(value):
        return value * 2

    flat = out.reshape(-1)
    for i in prange(len(x)):
        flat[i] = twice(x[i])


def writes_at_checked_indices(x, out):
    twice = lambda value: value * 2  # noqa: E731
    out[0] = twice(x[0])
    for i in range(1, len(x)):
        out[len(x) - i] = twice(x[len(x) - i])


def whole(array):
    return array[:]


def adds_to_a_view(x, out):
    out[:] = x
    view = whole(out)
    view += np.array([value for value in x])  # noqa: C416


@pytest.mark.parametrize("function", [comprehends, has_inner_function, writes_at_checked_indices, adds_to_a_view])
def test_a_kernel_with_a_closure_keeps_its_writes(function):
    assert_array_equal(launched(function), 2 * X)


def test_a_kernel_may_use_any_name():
    def shadows(x, out):
        _begin, _end, _total = 2, 0, 1
        for i in prange(len(x)):
            out[i] = _begin * x[i] * _total + _end

    assert_array_equal(launched(shadows), 2 * X)


def counts_with_numpy(x, out):
    for i in prange(int(np.sqrt(len(x) ** 2))):
        out[i] = x[i]


def test_the_bounds_of_a_split_loop_may_call_functions():
    assert_array_equal(launched(counts_with_numpy), X)


class RaggedError(ValueError):
    pass


def raises_its_own(x, out):
    if len(x) > 1:
        raise RaggedError(f"{len(x)} is too many")


def test_an_authors_exception_keeps_its_message():
    with pytest.raises(RaggedError, match="4 is too many"):
        launched(raises_its_own)


def rebinds(x, out):
    out = x * 2  # noqa: F841


def prints(x, out):
    print(x[0])


def leaves_numba(x, out):
    with numba.objmode(size="int64"):
        size = len(str(x))
    out[0] = size


def imports(x, out):
    import cmath

    out[0] = cmath.pi


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (rebinds, "rebinds 'out' and never fills it"),
        (prints, "print needs the interpreter"),
        (leaves_numba, "objmode needs the interpreter"),
        (imports, "imports must be at the top"),
    ],
)
def test_a_kernel_that_cannot_work_says_why(function, cause):
    with pytest.raises(KernelCompileError, match=cause):
        launched(function)
