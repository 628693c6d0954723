"""Bodies of one line each, which between them call every entry of the table. A name is one of the `INPUTS`."""

# ruff: noqa: E501
import math

import numpy as np

from opsmith.runtime import stop_gradient

_rng = np.random.default_rng(0)
_INF, _NAN = math.inf, math.nan
INPUTS = {
    "x": _rng.normal(size=(3, 4)),
    "y": _rng.normal(size=(3, 4)),
    "t": _rng.normal(size=(2, 3, 4)),
    "v": _rng.normal(size=4),
    "w": _rng.normal(size=(4, 5)),
    "q": _rng.normal(size=(3, 3)),
    "s": np.array(0.7),
    "p": _rng.uniform(0.1, 0.9, (3, 4)),
    "f": _rng.normal(size=(3, 4)).astype("float32"),
    "e": np.zeros((3, 0)),
    "odd": np.array([_NAN, -_INF, -2.5, -1.0, -0.0, 0.0, 5e-324, 0.5, 1.0, 2.0, 1e300, _INF]),
    "holes": np.array([[1.0, _NAN, 3.0], [_NAN, _NAN, _NAN], [0.5, -2.0, 4.0]]),
    "i": np.array([[0, -1, 2, 1], [2, 2, -3, 0], [1, 0, 0, 2]]),
    "k": np.array([2, 0, 2, 1], "int32"),
    "b": np.array([-128, -7, -1, 0, 1, 6, 127], "int8"),
    "u": np.array([0, 3, 200, 255], "uint8"),
    "m": np.array([[1, 0, 1, 1], [0, 0, 0, 1], [1, 1, 0, 0]], bool),
}
NOT_DIFFERENTIATED = ("odd", "holes", "f")
TABLE_OF_LEVELS = np.linspace(-1, 1, 20) ** 3
NAMESPACE = {"np": np, "math": math, "stop_gradient": stop_gradient, "LEVELS": TABLE_OF_LEVELS}

_UNARY = """negative positive absolute fabs sign rint floor ceil trunc exp exp2 expm1 log log2 log10 log1p sqrt cbrt
square reciprocal sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh deg2rad radians rad2deg degrees
conjugate isnan isinf isfinite logical_not modf frexp"""
_BINARY = """add subtract multiply divide floor_divide remainder fmod divmod power float_power maximum minimum fmax fmin
arctan2 hypot copysign heaviside logaddexp logaddexp2 equal not_equal less less_equal greater greater_equal logical_and
logical_or logical_xor"""
_WHOLE = "bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm floor_divide remainder fmod add multiply"
_REDUCTIONS = "sum prod max min mean var std any all argmax argmin"
_PADDINGS = "constant edge wrap reflect symmetric maximum minimum mean median linear_ramp"

_LINES = """
np.arccosh(1 + p), np.signbit(odd[1:]), np.spacing(odd), np.nextafter(odd[:, None], odd), np.nextafter(f, 0)
np.ldexp(x, i), np.ldexp(odd, 1030), np.ldexp(f, k), np.bitwise_count(b), np.bitwise_count(i << 40), ~b, ~m
np.exp2(np.arange(-1074.0, 1024, 37)) == 2.0 ** np.arange(-1074, 1024, 37), np.floor(np.log2(2.0 ** (i * 9)))
x + 1, 2 - x, x * y, 1 / p, x // p, x % p, -x, +x, abs(x), divmod(x, p), divmod(2, p)
[p**n for n in (0, 1, 2, 3, 4, 5, 0.5, -1, -0.5, 1.5)], 2**x, i**2, i**3, 2 ** abs(i), odd**2, odd**0.5
f + 1, f * 0.5, f + i, f + b[:4], f * np.float64(2), f * np.float32(2), f + s, f * m, f + True, f < 0.1, f**0.5
i / 2, i // 2, i * 0.5, k + i, k / k, u + b[:4], u + 1, u * 2, b // 0, b < 1000, u > -1, m + m, m * m, m + 1, m / 2
np.sqrt(k), np.exp(i), np.floor(i), abs(m), np.rint(i), np.reciprocal(b[[0, 1, 2, 4, 5]]), np.maximum(m, m[0]), np.sign(b)
m & m[0], m | m[0], m ^ True, i & 1, 1 << k, i >> 1, np.add(x, [1, 2, 3, 4]), [1.0, 2, 3, 4] * v
np.add(i, i, dtype=float), np.multiply(f, f, dtype=np.float64), np.add(x, y, dtype=np.int64, casting="unsafe")
z = np.zeros_like(x); np.divide(x, p, out=z, where=m); z
z = x.copy(); r = np.exp(y, z); r += 1; z
z = np.zeros(4); np.sum(x, axis=0, out=z); z
z = np.zeros((3, 5)); np.matmul(x, w, out=z); z
np.where(m, x, 0), np.where(x > 0, 1, 0.5), np.where(m, f, -np.inf), np.where(i, k, b[:4]), np.where(m)
np.clip(x, -0.5, 0.5), x.clip(0), x.clip(max=y), np.clip(x, None, 0), np.clip(b, -1000, 3), np.clip(i, 0.5, 1)
np.clip(odd, -1, 1), np.clip(1, odd, 2), np.clip(x, 1, -1), np.clip(f, 0, 1)
np.select([x > 1, x > 0], [x, y], -1), np.choose(k, [v, -v, 2 * v]), k.choose([1, 2, 3])
np.round(x), x.round(1), np.around(x * 100, -1), np.round(i * 37, -1), np.round(k), np.fix(x), np.real(x), x.real, x.conj(), x.conjugate()
np.nan_to_num(odd), np.nan_to_num(odd, nan=1, posinf=2, neginf=3), np.isposinf(odd), np.isneginf(odd), np.nan_to_num(x)
np.isclose(odd[:, None], odd, equal_nan=True), np.isclose(x, y, atol=1), np.allclose(x, x), np.array_equal(x, y)
np.isin(i, [0, 2]), np.isin(i, k, invert=True), np.sinc(x), np.sinc(v * 0), np.polyval(v, x), np.polyval([1, 2, 3], f)
t.sum((0, 2)), t.sum(()), s.sum(), s.max(0), m.sum(), b.sum(), b.sum(dtype="int8"), k.prod(), f.sum(dtype=float), m.sum(dtype=bool)
e.sum(1), e.prod(), e.any(1), e.all(), e.max(1, initial=-1), e.mean(1), e.max(0), e.sum(0), e.cumsum(1), np.sort(e), e.T @ x, e @ e.T
x.sum(1, where=m), x.max(1, where=m, initial=-9), x.sum(initial=2), x.mean(1, where=m), x.var(1, where=m), m.all(0, where=~m)
i.mean(), m.mean(0), f.mean(dtype=float), x.var(ddof=1), np.std(x, 0, correction=1), i.var(1), f.std(1), np.amax(x), np.amin(x)
holes.max(1), holes.argmax(1), holes.argmin(0), np.sort(holes), np.argsort(holes, stable=True), np.median(holes, 1), np.quantile(holes, 0.4, 1)
np.nansum(holes, 1), np.nanprod(holes), np.nanmean(holes, 1), np.nanmax(holes, 1), np.nanmin(holes, 0), np.nanmax(i)
np.nanvar(holes, 0), np.nanstd(holes, ddof=1), np.nancumsum(holes, 1), np.nancumprod(holes)
np.ptp(x, 1), np.count_nonzero(i, axis=0), np.average(x), np.average(x, 1, v, True), np.average(x, weights=p, keepdims=True)
np.add.reduce(t), np.maximum.reduce(t, (0, 1)), np.subtract.reduce(x, 1), np.divide.reduce(p, initial=2, keepdims=True)
np.logaddexp.reduce(t, -1), np.logaddexp.reduce(odd[1:3]), np.hypot.reduce(x), np.logaddexp2.reduce(t, None), np.logaddexp.reduce(e, 1)
np.bitwise_or.reduce(i, None), np.bitwise_and.reduce(k), np.logical_xor.reduce(m, 1), np.gcd.reduce(i * 6), np.fmax.reduce(x)
np.maximum.accumulate(t, 2), np.logaddexp.accumulate(x), np.subtract.accumulate(x, 1), np.logical_or.accumulate(m), np.add.accumulate(b)
np.subtract.outer(v, x), np.less.outer(k, k), np.add.reduceat(x, [0, 3, 1], 1)
z = np.zeros((3, 4)); np.add.at(z, k, w.T[:4]); np.subtract.at(z, (k, k), 1); np.add.at(z, slice(1), s); z
np.cumprod(np.tile(1 + t.ravel() / 4, 3)[:67]), np.logaddexp.accumulate(np.tile(x.T, (8, 1))), np.bitwise_xor.accumulate(np.tile(i, (11, 1)))
t.cumsum(), np.cumsum(t, 1), m.cumsum(1), x.cumprod(1), np.cumprod(x * m), k.cumprod(), s.cumsum()
np.cumulative_sum(x, axis=1, include_initial=True), np.cumulative_prod(v, include_initial=True)
np.diff(x), np.diff(t, 2, 1), np.diff(x, prepend=0, append=y), np.diff(m), np.trapezoid(x, v), np.trapezoid(x, dx=0.5, axis=0)
np.lib.stride_tricks.sliding_window_view(t, 3, axis=-1), np.lib.stride_tricks.sliding_window_view(x, (2, 2))
[g(a, c, mode) for g in (np.convolve, np.correlate) for mode in ("full", "same", "valid") for a, c in ((v, w[0]), (w[0], v))]
[np.linalg.norm(x, n, 1) for n in (None, 0, 1, 2, 3, 0.5, np.inf, -np.inf)], np.linalg.norm(t), np.linalg.norm(i, keepdims=True)
[np.linalg.norm(t, n, (2, 0), True) for n in (None, "fro", 1, -1, np.inf, -np.inf)], np.linalg.matrix_norm(t), np.linalg.vector_norm(t)
t @ w, v @ w, x @ v, v @ v, i @ k, m @ m.T, f @ w, np.linalg.matmul(t, t.mT), np.linalg.multi_dot([q, x, w])
np.dot(t, w), x.dot(v), np.dot(q, t), np.dot(x, 2), np.inner(t, x), np.vdot(x, y), np.outer(x, v), np.linalg.outer(v, v)
np.tensordot(t, x), np.tensordot(t, w, 1), np.tensordot(v, v, 0), np.tensordot(t, x.T, ([1, 2], [1, 0])), np.linalg.tensordot(t, x)
np.vecdot(t, v), np.linalg.vecdot(x, y, axis=0), np.matvec(t, v), np.vecmat(t, w), np.kron(x, v), np.cross(q, q.T), np.linalg.cross(x, y, axis=0)
[np.linalg.matrix_power(q, n) for n in (0, 1, 5)], np.trace(q), t.trace(1, 1, 2), np.linalg.trace(t), np.linalg.diagonal(t, offset=-1)
np.diag(v), np.diag(v, -2), np.diag(x, 1), np.diagonal(t, 1, 2, 0), x.diagonal(5)
np.einsum("bij,jk->bik", t, w), np.einsum("...ij,...kj->...ik", t, x), np.einsum("ij,ij->i", x, y), np.einsum("ij,jk", x, w)
np.einsum("ii", q), np.einsum("ii->i", q), np.einsum("bij->jb", t), np.einsum("i,j->ij", v, k), np.einsum("ji", x), np.einsum(",i", s, v)
np.einsum("ai,ij,jk,bij->kab", q, x, w, t, optimize=True), np.einsum("bij,bkj->bik", t, t[:1]), np.einsum("ij,ij->i", x, y[:, :1])
np.einsum(t, [..., 0, 1], w, [1, 2], [2, ..., 0]), np.einsum("ij,kj", i, i), np.einsum("ij->i", f, dtype=float), np.einsum("ij->", m)
x.reshape(-1), x.reshape(2, -1, 3), np.reshape(t, (4, 6), order="F"), x.T.reshape([6, 2]), s.reshape(1, 1), e.reshape(0, 5), e.reshape(-1, 2)
t.reshape(*t.shape[:-1], -1, 2), t.reshape(t.shape[0] * t.shape[1], 4), np.ravel(t.T), t.ravel("F"), t.flatten(), x.copy(), np.copy(x)
np.expand_dims(x, (0, -1)), x[None].squeeze(0), np.squeeze(x[:1, None]), np.atleast_1d(s), np.atleast_2d(v, s), np.atleast_3d(v, x)
t.T, t.mT, t.transpose(1, 0, 2), t.transpose(), t.transpose((2, 0, 1)), np.transpose(t, (0, -1, 1)), t.swapaxes(0, 2), np.swapaxes(x, 0, -1)
np.moveaxis(t, (0, 1), (-1, 0)), np.rollaxis(t, 2, 1), np.matrix_transpose(t), np.linalg.matrix_transpose(x), np.ascontiguousarray(x.T)
np.flip(t), np.flip(t, 1), np.flipud(x), np.fliplr(x), np.rot90(t, 3), np.broadcast_to(v, t.shape), np.broadcast_arrays(v, x[:, :1], 2)
np.shape(x), np.ndim(t), np.size(t), np.size(t, 1), x.size, len(t), x.itemsize, x.nbytes, np.broadcast_shapes(t.shape, (1, 4)), np.isscalar(x)
isinstance(x, np.ndarray), isinstance(x.sum(), np.floating), x * np.finfo(x.dtype).eps, f.astype(np.result_type(f, k)), [row for row in x]
x[1], x[-1, 2], x[:, 1:3], x[::-1, ::2], x[5:], x[-9:9], x[..., None, 0], t[None, ..., -1:0:-2], s[()], s[...], s[None], x[np.int64(1)], v[: len(x) - 1]
x[k], x[[0, 2]], x[:, i], x[k, k], x[i, 1], x[k[:, None], k], x[[]], x[k[0]], x[np.arange(x.shape[0]), i[:, 0]], x[np.arange(2), k[:2]], LEVELS[i]
t[:, k, k], t[[0, 1], :, [1, 3]], t[0, :, k], t[:, 1, k], t[1, ..., k], t[:, [0], None, [1]], t[..., [0]]
x[m], t[:, m], x[m[:, 0]], x[:, [True, False, True, True]], x[m[:, 0], 1], x[True], x[False], x[:, np.arange(4) % 2 == 0], x[x.sum() > 0]
x[m].sum(), x[m].mean(), x[m] * len(x[m]), x[m].reshape(-1, 1), np.zeros_like(x[m]), x[m].var(), np.arange(x[m].size)
np.take(x, i), x.take(k, 1), np.take(x, 1, 0), np.take(v, i * 5, mode="wrap"), np.take(v, i * 5, mode="clip"), np.take(LEVELS, k), np.take(s, [0, -1], 0)
np.take_along_axis(x, i, 1), np.take_along_axis(t, i[None], 1), np.take_along_axis(x, k, None), x[np.ix_(k, [0, 3])]
np.nonzero(i), m.nonzero(), np.flatnonzero(m), np.argwhere(m), np.extract(m, x), np.compress(m[0], x, 1)
z = np.zeros_like(t); z[..., ::2] = t[..., 1::2]; z[0, 1] = v; z[1, :, 3] = 5; z[1] += x; z
z = x.copy(); z[m] = 0; z[~m] *= 2; z[m[:, 0]] = v; z[k, k] = v; z[[0, 0]] += 1; z[:, 1] = y[None, :, 0]; z
z = t * 1; z[[0, 1], :, [1, 3]] = x.T[:2]; z[:, m] = s; z[1:] = z[:-1]; z
z = np.zeros((3, 4), int); z[0] = v * 3; z[1] = 2.7; z
z = x * 2; a = z[0]; c = z.T; a += 1; c[1] *= y[:, 0]; z -= 3; a, c, z
z = x * 2; a = z.reshape(-1); a[::5] = 0; c, d = np.split(z, 2, axis=1); c *= d; z[0] = v; a, c, d
z = x * 2; a = z; c = z.copy(); d = z[[0]]; g = z[0, 0]; h = z.astype(float); z += y; a, c, d, g, h
z = x.sum(); a = z; z += v; z, a
z = f.copy(); z += x; z *= i; z
z = (x.T * 2).reshape(-1); z += 1; z[0] = s; z
z = q * 1; z @= q; np.fill_diagonal(z, -1); a = np.flip(z); a[0].fill(s); z
z = np.zeros_like(x); np.put_along_axis(z, i[:, :2], y[:, :2], 1); np.put(z, [1, -1], v); z.put(5, 7); np.copyto(z, 2, where=~m); z
z = x.copy(); z.sort(); a = y.copy(); a.partition(1, axis=0); z, a[1]
z = np.array([1.0, 2, 3, 4]); z[1:] += v[1:]; z[k[:2]] = v[:2]; z
np.zeros(3), np.ones(x.shape, x.dtype), np.full((2, 4), v), np.full(2, 7), np.full(2, s, "float32"), np.zeros((), bool), np.empty(0)
np.zeros_like(i), np.ones_like(x, int), np.full_like(i, 2.5), np.full_like(x, s, shape=2), np.empty_like(e), np.full_like(f, -np.inf)
np.arange(x.shape[1]), np.arange(2, 9, 3), np.arange(5, 0, -2), np.arange(3, 1), np.arange(0, x.shape[1], 2, dtype=f.dtype), np.arange(stop=3)
np.arange(1, 1.3, 0.1), np.arange(4.0), np.arange(0, 1, 0.1, dtype="float32"), np.arange(x.shape[1] / 2), np.arange(np.int32(3))
np.linspace(0, 1, x.shape[1]), np.linspace(v, 1, 3, False, axis=1), np.linspace(2, 3, 1), np.linspace(0, 7, 4, dtype=int), np.linspace(0, s, 3, retstep=True)
np.logspace(0, 2, 3, base=2), np.eye(3), np.eye(*x.shape, k=1, dtype=bool), np.identity(2, int), np.tri(3, 4, -1), np.tril(t, 1), np.triu(m), np.tril(v)
np.meshgrid(v, k, x), np.meshgrid(v, k, indexing="ij", sparse=True), np.indices(x.shape), x[np.triu_indices(3)], np.hanning(4) * v
np.array(x), np.asarray(x, "float32"), np.asanyarray(k), np.array([s, 1, x.sum()]), np.array([[s, 0], [1, s]]), np.array(v, ndmin=3)
(x * 3).astype(int), np.astype(i, "float32"), x.astype(bool), f.astype("float16"), m.astype(x.dtype, copy=False), u.astype("int8")
x[: int(np.prod(np.arange(1, 3)))], x / np.sqrt(x.shape[-1]), [x[n] for n in np.arange(2)], t.transpose(np.argsort([2, 0, 1]))
np.concatenate([x, y]), np.concatenate((x, i, e), -1), np.concatenate([x, v], None), np.concatenate(t), np.stack([x, f], -1), np.append(v, 1)
np.hstack([v, s]), np.hstack([x, y]), np.vstack([x, v]), np.dstack([x, y]), np.column_stack([v, w]), np.block([[q, x], [x.T, np.eye(4)]])
np.split(x, 2, 1), np.split(t, [1, 3], -1), np.split(x, [3, 1], 1), np.array_split(x, 3, 1), np.split(v, np.cumsum([1, 2]))
np.hsplit(x, 2), np.vsplit(x, [1]), np.dsplit(t, 2), np.unstack(t, axis=1), np.split(t, 2, -1)[1]
np.tile(x, 2), np.tile(v, (2, 1, 3)), np.tile(x, 0), np.repeat(t, 2, 1), x.repeat(2), np.repeat(v, [1, 0, 2, 3]), np.resize(v, (3, 3))
np.roll(x, 1), np.roll(t, (1, -5), (0, 2)), np.roll(x, 4, 1), np.roll(e, 1, 1), np.delete(x, [0, 2], 1), np.insert(x, 1, s, 1), np.insert(v, [0, 2], v[:2])
np.pad(x, 1), np.pad(x, (1, 2), constant_values=(s, 3)), np.pad(v, [(0, 2)], constant_values=-np.inf), np.pad(i, ((1,), (2,)), "mean")
np.pad(x, 2, "maximum", stat_length=2), np.pad(v, 2, "linear_ramp", end_values=(1, 2)), np.pad(x[:1], 2, "reflect"), np.pad(e, 1)
np.sort(x), np.sort(t, 0), np.sort(x, None), np.argsort(-x), i.argsort(0, kind="stable"), np.sort(m), np.lexsort([x, i])
np.partition(x, 1)[:, 1], np.argpartition(x, -2)[:, -2], x.argpartition(0, 0)[0], np.median(x), np.median(t, (0, 2), keepdims=True), np.median(i, 0)
np.quantile(x, 0.3, 1), np.quantile(f, 0.3), np.percentile(t, [10, 100], (0, 1), keepdims=True), np.quantile(f, [0.3]), np.quantile(x, s)
[np.quantile(x, [0.2, 0.5], 1, method=how) for how in ("lower", "higher", "nearest", "midpoint")]
np.searchsorted(np.sort(v), x), np.searchsorted(LEVELS, odd), np.searchsorted(LEVELS, odd, "right"), k.searchsorted(i, "right", k.argsort())
np.digitize(i, [0, 1, 2]), np.digitize(i, [2, 1, 0], True), np.interp(x, np.sort(v), w[:, 0]), np.interp(odd, [0, 1], [3, 5], -1, 9)
np.packbits(m), np.packbits(i, 0, "little"), np.unpackbits(u), np.unpackbits(u[None], 0, bitorder="little"), np.iscomplexobj(x)
np.exp([s, s]), np.maximum.reduce([x, y, p]), np.max(x, 1, None, True), x.sum(0, None, None), np.zeros_like(x, order="F")
z = x.astype(float, "C"); np.putmask(z, m, v); a = np.asarray(z, order="C"); a += 1; np.clip(y[0], 0, 1, z[0]); z
np.r_[0, v, 1:3, s], np.r_[1.5, f[0]], np.r_[x, y], np.c_[x, y[:, 0]], np.r_[2:5][k], np.diagflat(q, 1), np.vander(v), np.vander(k, 3, True)
np.cov(x), np.cov(x, y, False, True), np.cov(v), np.cov(f, ddof=0), np.corrcoef(x), np.corrcoef(v, x[0]), np.nanmedian(holes, 1), np.nanmedian(t, (0, 2), keepdims=True)
np.gradient(x), np.gradient(t, 0.5, s, axis=(2, 1)), np.gradient(f, 2, axis=0), np.gradient(k), np.ediff1d(x), np.ediff1d(v, s, [1, 2])
np.nanargmax(holes, 0), np.nanargmin(holes), np.nanargmin(i, 1, keepdims=True), np.unravel_index(x.argmax(), x.shape), np.unravel_index(k, (2, 2))
np.ravel_multi_index((k, k), (3, 5)), np.ravel_multi_index((i, k), (2, 2), "wrap"), x[np.triu_indices_from(x, 1)], x[np.tril_indices_from(x)], q[np.diag_indices_from(q)]
z = x * 1; z.flat[::5] = v[:2]; z.flat[1] = 7; z, x.T.flat[3], t.flat[k], sum(v.flat), x.compress([True, False, True], 0)
z = y * 1; np.maximum.at(z, k, w[:, :4]); a = x * 1; np.minimum.at(a, (i, k), y); z, a
z = np.zeros(3); np.maximum.at(z, i.ravel(), odd); a = np.zeros(3); np.minimum.at(a, i.ravel(), odd); c = k * 1; np.minimum.at(c, k, i[0]); z, a, c
np.bincount(k, minlength=5), np.bincount(k, v, 3), np.bincount(np.arange(3))
x * math.sqrt(len(x)), x[: math.ceil(len(x) / 2)], x * math.log(x.size, 2), x[: math.floor(len(x) / 2)], x * math.pi, x * len(x) ** -1, np.array([1] * len(x)), stop_gradient(i)
"""

_COMPLEX = (
    "z, z.conj(), np.conjugate(z) * z.imag, np.angle(z), np.angle(x, deg=True), abs(z), np.sign(z), np.reciprocal(z), z**2, z**1.5j",
    "z.sum(0), z.mean(), z.prod(1), z.cumsum(1), z.var(1), z.std(), np.linalg.norm(z), np.linalg.norm(z, 1, 0), np.average(z, 0, p)",
    "np.vdot(z, z[::-1]), np.vecdot(z, z[0]), z @ z.T, np.einsum('ij,kj->ki', z, x), np.correlate(z[0], z[1, :2]), np.convolve(z[0], z[1])",
    "np.nan_to_num(z), np.where(x > 0, z, 2j), np.diff(z), np.pad(z, 1), np.iscomplexobj(z) * z, z.mean(where=x > 0)",
)
CASES = [
    *_LINES.strip().splitlines(),
    *(f"np.{name}(p), np.{name}(odd), np.{name}(f)" for name in _UNARY.split()),
    *(f"np.{name}(p, y), np.{name}(odd[:, None], odd), np.{name}(f, 2)" for name in _BINARY.split()),
    *(f"np.{name}(b[:, None], b)" for name in _WHOLE.split()),
    *(f"np.{name}(t), np.{name}(t, 1), t.{name}(axis=-1, keepdims=True), b.{name}()" for name in _REDUCTIONS.split()),
    *(f"np.pad(x, ((1, 0), (2, 9)), {mode!r})" for mode in _PADDINGS.split()),
    *(f"(lambda z: [part(r) for r in [{line}] for part in (np.real, np.imag)])(x + 1j * y)" for line in _COMPLEX),
]
