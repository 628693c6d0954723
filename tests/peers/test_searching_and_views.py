"""Views, scatters, searches, sets and statistics, over their documented options."""

import numpy as np
import pytest

import opsmith
from opsmith.static import InputSpec
from tests.peers.harness import ROUNDS, Fixed, assert_agree, call, compare, find, observe, rounds


def along(draw, least=1, make="floats"):
    def drawn(d):
        x = getattr(d, make)([size + 1 for size in d.shape(least, 3)])
        return draw(d, x, d.axis(x.ndim))

    return drawn


def holed(d, x):
    return np.where(d.rng.random(x.shape) < 0.2, np.nan, x)


def resized(x, axis, size):
    return [size if at == axis % x.ndim else old for at, old in enumerate(x.shape)]


def shares(d):
    return d.pick(0, 0.25, 1, 0.375, [0.5, 0.125], (0.75,))


def interpolation(d):
    return d.some(keepdim=True, interpolation=d.pick("lower", "higher", "nearest", "midpoint"))


def searchsorted(d):
    rows = d.shape(0, 2)
    table = np.sort(d.ints([*d.pick(rows, []), d.between(1, 9)]), -1).astype(d.dtype)
    return call(Fixed(table), Fixed(d.ints([*rows, 4]).astype(d.dtype)), **d.some(out_int32=True, right=True))


def histogram(d):
    x = d.floats(d.shape(1, 2))
    options = d.some(bins=d.between(1, 7), weight=Fixed(d.floats(x.shape, 0.5, 2)), density=True)
    return call(Fixed(x), **options, **d.pick({}, {"min": -4, "max": 3.5}))


def histogramdd(d):
    edges = tuple(Fixed(np.array([-3, -1, 0.5, 2], d.dtype)) for _ in range(2))
    options = d.some(density=True, weights=Fixed(d.floats([3, 7], 0.5, 2)))
    return call(Fixed(d.floats([3, 7, 2])), d.pick(3, [2, 4], edges), [-3.0, 3.0, -2.0, 2.0], **options)


def scattered(d, x, axis):
    shape = resized(x, axis, 3)
    return d.ints(shape, 0, x.shape[axis] - 1), d.floats(shape)


def put_along_axis(d, x, axis):
    return call(x, *scattered(d, x, axis), axis, d.pick("mul", "multiply", "mean", "amax", "amin"), d.flag())


def diagonal_scatter(d):
    x, axes, offset = d.floats([3, 4, 2]), d.pick((0, 1), (2, 0), (-2, -1)), d.between(-1, 1)
    return call(x, d.floats(x.diagonal(offset, *axes).shape), offset, *axes)


def trapezoid(d, y, axis):
    spacing = d.pick({}, {"x": d.floats(y.shape)}, {"x": d.floats([y.shape[axis]])}, {"dx": Fixed(d.floats([]))})
    return call(y, axis=axis, **(spacing if spacing or d.dtype == "float32" else {"dx": Fixed(d.floats([]))}))


def splitting(least):
    return lambda d: call(d.floats([d.between(3, 7) for _ in range(d.between(least, 3))]), d.pick(1, 2, 3, [1, -1]))


def stacking(d):
    shape = d.shape(0, 3)
    return call([d.floats(shape), d.floats(shape)])


def shift(d):
    dtype = d.pick("int8", "int32")
    return call(d.ints([5], -99, 99, dtype), d.ints([5], 0, 7, dtype), d.flag())


def pair(d):
    x = d.floats()
    return call(x, d.floats(d.narrowed(x.shape)))


CALLS = {
    "logspace": lambda d: call(d.real(-1, 1), 3, d.between(1, 6), **d.some(base=2.5)),
    "range": lambda d: call(d.between(-2, 1), d.pick(3, 3.5), d.pick(1, 0.5, 2)),
    "tril_indices": lambda d: call(d.between(1, 5), d.between(1, 5), d.between(-2, 2), d.pick("int32", "int64")),
    "triu_indices": lambda d: call(d.between(1, 5), **d.some(col=3, offset=d.between(-1, 0))),
    "nn.functional.sequence_mask": lambda d: call(d.ints(d.shape(1, 2), 1, 4), **d.some(maxlen=3, dtype="float32")),
    "crop": lambda d: call(d.floats([4, 5]), [2, d.pick(-1, 3)], **d.some(offsets=[1, 2])),
    "narrow": along(lambda d, x, axis: call(Fixed(x), axis, d.pick(0, 1, -2), 1)),
    "unflatten": lambda d: call(d.floats([2, 6, 6]), d.pick(1, -1), d.pick([2, -1], (3, 2), np.array([1, 6]))),
    "unfold": along(lambda d, x, axis: call(x, axis, 2, d.between(2, 3))),
    "as_strided": lambda d: call(d.floats([4, 6]), [3, 2], d.pick([1, 6], [4, 2])),
    "view": lambda d: call(Fixed(d.floats([2, 6])), d.pick([3, -1], "uint8", "int32", "int64")),
    "rot90": lambda d: call(d.floats([2, 3, 4]), d.between(-2, 5), **d.some(axes=d.pick([2, 0], [-1, 1]))),
    "reverse": along(lambda d, x, axis: call(x, d.pick(axis, [axis]))),
    "broadcast_tensors": lambda d: call([d.floats([3, 1]), d.floats([2, 1, 4])]),
    "repeat_interleave": along(lambda d, x, axis: call(x, d.ints([x.shape[axis]], 1, 3), axis)),
    "tensor_split": lambda d: call(d.floats([5, 7]), d.pick(2, 3, [2, 4], [3, 1]), d.axis(2)),
    "hsplit": splitting(1),
    "vsplit": splitting(2),
    "dsplit": splitting(3),
    **dict.fromkeys(["hstack", "vstack", "dstack", "column_stack", "row_stack"], stacking),
    **{f"atleast_{rank}d": lambda d: call(*(d.floats() for _ in range(d.between(1, 2)))) for rank in (1, 2, 3)},
    "block_diag": lambda d: call([d.floats(d.shape(0, 2)) for _ in range(3)]),
    "diagflat": lambda d: call(d.floats(d.shape(1, 2)), d.between(-1, 1)),
    "cartesian_prod": lambda d: call([d.floats(d.shape(1, 1)) for _ in range(d.between(2, 3))]),
    "combinations": lambda d: call(d.floats([4]), d.between(1, 3), d.flag()),
    "vander": lambda d: call(Fixed(d.floats([3])), **d.some(n=d.between(2, 4), increasing=True)),
    "take": lambda d: call(d.floats([2, 3]), d.ints([2, 2], -6, 5), d.pick("raise", "wrap", "clip")),
    "put_along_axis": along(lambda d, x, axis: without_gradients(put_along_axis(d, x, axis))),
    "scatter_add": along(lambda d, x, axis: call(x, axis, *scattered(d, x, axis))),
    "scatter_reduce": along(
        lambda d, x, axis: call(x, axis, *scattered(d, x, axis), d.pick("sum", "prod", "mean", "amax", "amin"))
    ),
    "scatter_nd": lambda d: call(d.ints([4, 1], 0, 2), d.floats([4, 2]), [3, 2]),
    "index_fill": along(lambda d, x, axis: call(x, np.array([1, 0]), axis, 2.5)),
    "masked_scatter": lambda d: call(d.floats([3, 4]), d.bools(d.pick([3, 4], [4])), d.floats([2, 7])),
    "select_scatter": along(lambda d, x, axis: call(x, d.floats(x.take(0, axis).shape), axis, d.pick(1, -1)), 2),
    "slice_scatter": lambda d: call(d.floats([3, 7]), d.floats(d.pick([3, 3], [3, 1])), [1], [1], [6], [2]),
    "diagonal_scatter": lambda d: without_gradients(diagonal_scatter(d)),
    "Tensor.fill_diagonal_": lambda d: call(Fixed(d.floats(d.pick([7, 2], [2, 4]))), 5.0, d.between(-1, 1), d.flag()),
    "searchsorted": searchsorted,
    "bucketize": lambda d: call(d.ints(d.shape(1, 2)), np.array([-2, 0, 0, 3]), **d.some(right=True)),
    "isin": lambda d: call(d.ints(d.shape(1, 2)), d.ints([2, 3]), **d.some(invert=True)),
    "bincount": lambda d: call(d.ints([9], 0, 5), **d.some(weights=Fixed(d.floats([9])), minlength=8)),
    "histogram": histogram,
    "histogram_bin_edges": lambda d: call(Fixed(d.floats([5])), 4, *d.pick((), (1, 3), (2, 2))),
    "histogramdd": histogramdd,
    "unique": along(lambda d, x, axis: call(x % 2, d.flag(), d.flag(), d.flag(), d.pick(None, axis)), make="ints"),
    "unique_consecutive": along(lambda d, x, axis: call(x % 2, d.flag(), d.flag(), d.pick(None, axis)), make="ints"),
    "mode": along(lambda d, x, axis: call(x, axis, d.flag()), make="ints"),
    "median": along(lambda d, x, axis: call(x, d.pick(None, axis), d.flag(), d.pick("avg", "min"))),
    "nanmedian": along(
        lambda d, x, axis: call(holed(d, x), d.pick(None, axis, [axis]), d.flag(), d.pick("avg", "min"))
    ),
    "quantile": along(lambda d, x, axis: call(x, shares(d), d.pick(None, axis, [axis]), **interpolation(d))),
    "nanquantile": lambda d: call(Fixed(holed(d, d.floats([2, 9]))), shares(d), d.pick(None, 1), **interpolation(d)),
    "nansum": along(lambda d, x, axis: call(holed(d, x), d.pick(None, axis), **d.some(keepdim=True))),
    "nanmean": lambda d: call(holed(d, d.floats([2, 9])), d.pick(None, -1, [0, 1]), d.flag()),
    "count_nonzero": along(lambda d, x, axis: call(x, d.pick(None, axis), d.flag()), make="ints"),
    "diff": along(lambda d, x, axis: call(x, d.between(1, 2), axis, d.floats(resized(x, axis, 1)), **d.some(append=x))),
    "trapezoid": along(trapezoid),
    "cumulative_trapezoid": along(trapezoid),
    **dict.fromkeys(["logaddexp", "hypot", "ldexp"], pair),
    "copysign": lambda d: call(d.floats([4]), Fixed(d.floats([4]))),
    **{name: lambda d: call(d.ints([3, 4], -20, 20), d.ints([4], -20, 20)) for name in ("gcd", "lcm")},
    **dict.fromkeys(["bitwise_left_shift", "bitwise_right_shift"], shift),
    **{name: lambda d: call(d.floats()) for name in ("frac", "rad2deg", "deg2rad", "ravel", "rank", "is_empty")},
    **{
        name: lambda d: call(Fixed(np.array([-np.inf, -2.5, -0.0, 0, 1, np.inf], d.dtype)))
        for name in ("signbit", "isposinf", "isneginf", "argwhere", "msort")
    },
    "frexp": lambda d: call(Fixed(d.floats([5]))),
    "shard_index": lambda d: call(d.ints([6, 1], 0, 19), 20, 3, d.between(0, 2), **d.some(ignore_value=99)),
    "scale": lambda d: call(d.floats(), 2.0, act=d.pick("relu", "tanh")),
    "increment": lambda d: call(Fixed(d.floats([1])), 2.0),
    "cumsum_": along(lambda d, x, axis: call(Fixed(x), d.pick(None, axis))),
    "cast_": lambda d: call(Fixed(d.floats()), "int32"),
    "t_": lambda d: call(Fixed(d.floats([2, 3]))),
}
# Their programs need sizes that are known, or they change their argument.
NEED_SIZES = {"view", "Tensor.fill_diagonal_", "increment", "cumsum_", "cast_", "t_", "histogramdd", "unique"}


def without_gradients(arguments):
    """Paddle's gradients of these are wrong; the conformance suite checks ours."""
    return call(*(Fixed(x) if isinstance(x, np.ndarray) else x for x in arguments[0]), **arguments[1])


@pytest.mark.parametrize("path", CALLS)
def test_function(path):
    for dice in rounds(path, max(ROUNDS // 3, 2)):
        given = CALLS[path](dice)
        compare(path, given, lambda library, given=given: observe(library, find(library, path), given))


@pytest.mark.parametrize("path", sorted(CALLS.keys() - NEED_SIZES))
def test_a_traced_call_with_free_sizes_gives_the_same(path):
    (args, options), function = CALLS[path](next(rounds(path))), find(opsmith, path)

    def traced(*given, **named):
        if not opsmith.is_tensor(first := given[0]):
            return opsmith.jit.to_static(lambda: function(*given, **named))()
        spec = InputSpec([None] * first.ndim, first.dtype, stop_gradient=first.stop_gradient)
        return opsmith.jit.to_static(lambda x: function(x, *given[1:], **named), [spec])(first)

    assert_agree(*(observe(opsmith, run, (args, options)) for run in (traced, function)), path)
