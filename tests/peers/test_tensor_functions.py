"""Functions and methods of tensors. Each entry draws the arguments of one call."""

import math

import numpy as np
import pytest

from tests.peers.harness import Fixed, call, compare, compare_function, observe, rounds


def pair(d, make):
    shape = d.shape()
    shapes = [shape, d.narrowed(shape)]
    return [make(one) for one in (shapes if d.flag() else shapes[::-1])]


def same_kind(d):
    dtype = d.pick(None, None, "int32", "int64")
    return pair(d, lambda shape: d.ints(shape, dtype=dtype) if dtype else d.floats(shape))


def division(d):
    x, y = same_kind(d)
    return call(x, np.where(abs(y) < 0.5, 2, y).astype(y.dtype))


def with_specials(d):
    x = d.floats()
    return call(Fixed(np.where(d.bools(x.shape), x, d.pick(np.nan, np.inf, -np.inf)).astype(x.dtype)))


def near_pair(d):
    x = d.floats()
    return Fixed(x), Fixed(np.asarray(x + d.pick(0, 0, 1e-3, 1), x.dtype))


def reduction(make):
    def draw(d):
        x = make(d, d.shape(1))
        return call(x, **d.some(axis=d.pick(None, d.axis(x.ndim), d.axes(x.ndim)), keepdim=d.flag()))

    return draw


def along(**options):
    def draw(d):
        x = d.floats(d.shape(1))
        return call(x, **d.some(axis=d.axis(x.ndim), **{name: d.pick(*values) for name, values in options.items()}))

    return draw


def norm(d):
    x = d.floats(d.shape(2))
    if d.flag():
        return call(x, d.pick("fro", 1, math.inf), [-2, -1], d.flag())
    return call(x, d.pick(None, 1, 2, 3.0, math.inf, -math.inf), d.pick(None, d.axis(x.ndim)), d.flag())


def matmul(d):
    batch, (m, k, n), flips = d.shape(0, 2), d.shape(3, 3), (d.flag(), d.flag())
    other = d.pick([], [d.pick(size, 1) for size in batch])  # Paddle's gradient fails on ranks 4 and 3 together
    x, y = [*batch, *((k, m) if flips[0] else (m, k))], [*other, *((n, k) if flips[1] else (k, n))]
    if d.between(0, 3):
        return call(d.floats(x), d.floats(y), *flips)
    return call(*map(d.floats, d.pick(([k], [k]), ([*batch, m, k], [k]), ([k], [*batch, k, n]))))


def topk(d):
    x = d.floats(d.shape(1))
    axis = d.axis(x.ndim)
    return call(x, d.between(1, x.shape[axis]), axis, **d.some(largest=d.flag()))


def reshape(d):
    x = d.numbers(d.shape(1))
    return call(x, d.pick([-1], [0, -1], list(x.shape[::-1]), [1, x.size, 1], [-1, x.shape[-1]]))


def flatten(d):
    x = d.floats(d.shape(1))
    start = d.between(0, x.ndim - 1)
    return call(
        x, **d.pick({}, {"start_axis": start}, {"start_axis": start, "stop_axis": d.between(start, x.ndim - 1)})
    )


def concat(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    at = axis % len(shape)
    return call([d.floats([*shape[:at], size, *shape[at + 1 :]]) for size in d.shape(1)], axis)


def split(d):
    shape, sizes = d.shape(1, 3), d.shape(1, 3)
    axis = d.axis(len(shape))
    sections = d.pick(len(sizes), sizes, [*sizes[:-1], -1])
    shape[axis] = sum(sizes) if isinstance(sections, list) else sections * shape[axis]
    return call(d.floats(shape), sections, axis)


def slice_(d):
    x = d.floats(d.shape(1))
    axes = sorted(axis % x.ndim for axis in d.axes(x.ndim))
    starts = [d.between(0, x.shape[axis] - 1) for axis in axes]
    ends = [d.between(start + 1, 11) for start in starts]
    return call(x, axes, [start - d.pick(0, x.shape[axis]) for start, axis in zip(starts, axes, strict=True)], ends)


def expand(d):
    shape = d.shape(1)
    own = d.narrowed(shape)
    kept = [d.pick(size, -1) if size == old else size for size, old in zip(shape[::-1], own[::-1], strict=False)]
    return call(d.floats(own), shape[: len(shape) - len(own)] + kept[::-1])


def select(d):
    x = d.floats(d.shape(1))
    axis = d.between(0, x.ndim - 1)
    return call(x, d.ints(d.shape(1, 1), 0, x.shape[axis] - 1, d.pick("int32", "int64")), axis)


def gather_nd(d):
    x, batch = d.floats(d.shape(1)), d.shape(0, 2)
    return call(x, np.stack([d.ints(batch, 0, size - 1) for size in x.shape[: d.between(1, x.ndim)]], -1))


def take_along_axis(d):
    x = d.floats(d.shape(1))
    axis = d.axis(x.ndim)
    shape = [d.between(1, 4) if at == axis % x.ndim else d.pick(size, size, 1) for at, size in enumerate(x.shape)]
    return call(x, d.ints(shape, 0, x.shape[axis] - 1), axis)


def scatter(d):
    x, overwrite = d.floats(d.shape(1, 3)), d.flag()
    rows = d.rng.choice(len(x), d.between(1, len(x)), replace=not overwrite)
    return call(x, rows, d.floats([len(rows), *x.shape[1:]]), overwrite)


def where(d):
    shape = d.shape()
    return call(d.bools(d.pick(shape, d.narrowed(shape))), d.floats(shape), d.floats(d.narrowed(shape)))


def several(d):
    shape = d.shape()
    return [d.floats(shape) for _ in range(d.between(1, 4))]


def any_dtype(d):
    return d.pick("float32", "float64", "int32", "int64", "bool")


def each(names, draw):
    return dict.fromkeys(names.split(), draw)


FUNCTIONS = {
    **each("atan ceil cos cosh erf exp expm1 floor round sin sinh tanh trunc", lambda d: call(d.floats())),
    **each("abs neg sign square", lambda d: call(d.numbers())),
    **each("acos asin tan", lambda d: call(d.floats(None, -0.95, 0.95))),
    **each("log log10 log1p log2 reciprocal rsqrt sqrt", lambda d: call(d.floats(None, 0.1, 9))),
    **each("isfinite isinf isnan", with_specials),
    **each("add subtract multiply maximum minimum", lambda d: call(*same_kind(d))),
    **each("divide floor_divide remainder", division),
    **each("equal not_equal greater_equal greater_than less_equal less_than", lambda d: call(*same_kind(d))),
    **each("logical_and logical_or logical_xor", lambda d: call(*pair(d, d.pick(d.bools, d.ints)))),
    "logical_not": lambda d: call(d.pick(d.bools, d.ints)()),
    "pow": lambda d: call(x := d.floats(None, 0.2, 3), d.pick(2, 3, 0.5, -1.5, d.floats(d.narrowed(x.shape)))),
    "scale": lambda d: call(d.floats(), **d.some(scale=d.real(-2, 2), bias=d.real(-2, 2), bias_after_scale=d.flag())),
    "clip": lambda d: call(d.floats(), **d.some(min=d.real(-2, 0), max=d.real(0, 2))),
    "cast": lambda d: call(d.numbers(), any_dtype(d)),
    "allclose": lambda d: call(*near_pair(d), **d.some(rtol=0.5, atol=1e-2)),
    "equal_all": lambda d: call(*near_pair(d)),
    "add_n": lambda d: call(several(d)),
    "where": where,
    "matmul": matmul,
    **each("mean logsumexp", reduction(lambda d, shape: d.floats(shape))),
    **each("max min", reduction(lambda d, shape: d.numbers(shape))),
    "sum": reduction(lambda d, shape: d.pick(d.numbers, d.numbers, d.bools)(shape)),
    "prod": reduction(lambda d, shape: d.floats(shape, 0.8, 1.25)),
    **each("all any", reduction(lambda d, shape: d.bools(shape))),
    **each("argmax argmin", along(keepdim=(False, True), dtype=("int32", "int64"))),
    **each("sort argsort", along(descending=(False, True), stable=(False, True))),
    "cumsum": along(),
    "linalg.norm": norm,
    "topk": topk,
    "numel": lambda d: call(d.numbers()),
    "reshape": reshape,
    "flatten": flatten,
    "squeeze": lambda d: call(x := d.floats(d.shape(1)), d.pick(None, d.axis(x.ndim), d.axes(x.ndim))),
    "unsqueeze": lambda d: call(x := d.floats(), d.pick(d.axis(x.ndim + 1), [0, -1], [d.axis(x.ndim + 1), 1])),
    "transpose": lambda d: call(x := d.numbers(d.shape(1)), d.rng.permutation(x.ndim).tolist()),
    "flip": lambda d: call(x := d.floats(d.shape(1)), d.pick(d.axis(x.ndim), d.axes(x.ndim))),
    "tile": lambda d: call(d.floats(d.shape(0, 3)), [d.between(1, 3) for _ in d.shape(1)]),
    "expand": expand,
    "concat": concat,
    "stack": lambda d: call(xs := several(d), d.axis(xs[0].ndim + 1)),
    "unbind": along(),
    "split": split,
    "slice": slice_,
    **each("tril triu", lambda d: call(d.numbers(d.shape(2)), **d.some(diagonal=d.between(-4, 4)))),
    **each("gather index_select", select),
    "gather_nd": gather_nd,
    "take_along_axis": take_along_axis,
    "scatter": scatter,
    **each("zeros ones", lambda d: call(d.shape(), **d.some(dtype=any_dtype(d)))),
    **each("zeros_like ones_like", lambda d: call(d.numbers(), **d.some(dtype=any_dtype(d)))),
    "full": lambda d: call(d.shape(), d.pick(2, -1.5, True), **d.some(dtype=any_dtype(d))),
    "full_like": lambda d: call(d.numbers(), d.pick(1, 0.5), **d.some(dtype=any_dtype(d))),
    "eye": lambda d: call(d.between(1, 5), **d.some(num_columns=d.between(1, 5), dtype=d.pick("float64", "int32"))),
    "arange": lambda d: call(*d.pick([7], [2, 9], [9, -3, -2], [0.5, 3.1, 0.25], [1, 4.5]), **d.some(dtype="float64")),
    "linspace": lambda d: call(d.real(-3, 3), d.pick(7, d.real(-3, 3)), d.between(1, 9), **d.some(dtype="float64")),
    "to_tensor": lambda d: call(d.pick(d.numbers, d.bools)().tolist(), **d.some(dtype=any_dtype(d))),
}
METHODS = ["any", "argmax", "flatten", "flip", "max", "mean", "min", "numel", "prod", "reshape", "sum", "tile"]
METHODS += ["transpose", "unsqueeze"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    compare_function(name, FUNCTIONS[name])


@pytest.mark.parametrize("name", METHODS)
def test_method(name):
    compare_function(f"Tensor.{name}", FUNCTIONS[name])


def hooked(x, y):
    x.register_hook(lambda grad: grad * 3)
    return x * y


def overwritten(x, y):
    z = x * 2
    z[0] = y[-1]
    return z


EXPRESSIONS = {
    "operators": lambda x, y: (x + y, 2 - x, x * 1.5, 1 / y, x**2, 2**x, -x, abs(x), x % 2, x > y, x == y),
    "attributes": lambda x, y: (x.T, x.ndim, x.shape, x.is_leaf, (x + y).is_leaf, x.stop_gradient, x.sum().item()),
    "copies": lambda x, y: (x.clone(), x.detach() * y, x.astype("float64").astype(y.dtype), x.astype("int32")),
    "in_place": lambda x, y: (x * 2).subtract_(y).add_(x).scale_(0.5),
    "hook": hooked,
    "basic_index": lambda x, y: (x[0], x[-1, ::2], x[..., None, 1:], x[::-1], x[:, 0]),
    "advanced_index": lambda x, y: (x[x > y], x[[0, 0, -1]], x[:, [0]], x[[0, -1], [0, 0]]),
    "assignment": overwritten,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expression(name):
    for d in rounds(name):
        shape = [size + 1 for size in d.shape(2, 3)]
        given = call(d.floats(shape), d.floats(shape, 0.5, 2))
        compare(name, given, lambda library, given=given: observe(library, EXPRESSIONS[name], given))


def test_second_order():
    for d in rounds("grad"):
        m, k, n = d.shape(3, 3)
        given = call(d.floats([m, k], -1, 1), d.floats([k, n], -1, 1))

        def run(library, given=given):
            def slope(x, w):
                return library.grad(library.tanh(x @ w).sum(), [x, w], create_graph=True)

            return observe(library, slope, given)

        compare("grad", given, run)


def test_grad_modes_and_files(tmp_path):
    for d in rounds("modes", 4):
        given = call(d.floats(d.shape(1)))

        def run(library, given=given):
            def mixed(x):
                with library.no_grad():
                    constant = x * 2
                    with library.enable_grad():
                        recorded = x * 3
                library.save({"x": constant}, path := str(tmp_path / library.__name__))
                return recorded * library.load(path)["x"], constant.stop_gradient, library.in_dynamic_mode()

            return observe(library, mixed, given)

        compare("modes", given, run)
