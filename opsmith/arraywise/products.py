"""Products of matrices and tensors. Each that sums over an axis of two operands becomes one `matmul`."""

from __future__ import annotations

import functools
import itertools
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opsmith.arraywise.array import Array, apply, as_array, product
from opsmith.arraywise.contraction_order import Tree, contraction_order
from opsmith.arraywise.creation import dtype_or, eye, iota, zeros
from opsmith.arraywise.dispatch import write_result
from opsmith.arraywise.errors import unsupported
from opsmith.arraywise.joining import stack
from opsmith.arraywise.promotion import common_dtype, converted, promoted
from opsmith.arraywise.reductions import total
from opsmith.arraywise.shapes import (
    Axes,
    at_least,
    conjugate,
    expand_dims,
    is_known,
    many_axes,
    moveaxis,
    ravel,
    squeeze,
    transpose,
    with_shape,
)
from opsmith.arraywise.table import Section
from opsmith.generated import _C_ops
from opsmith.runtime.core.meta import sizes_agree

implements = Section("Products", gives_scalars=True)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: object, x2: object, *, out: object = None, dtype: object = None) -> Array:
    x, y = as_array(x1), as_array(x2)
    wanted = dtype_or(dtype, common_dtype(x, y))
    working = np.dtype(np.int64) if wanted.kind == "b" else wanted
    result = apply(_C_ops.matmul, x.to(working), y.to(working)).to(wanted)
    if result.ndim <= 2:
        result = Array(result.term.laid_out(False))
    return result if out is None else write_result(out[0] if isinstance(out, tuple) else out, result)


def _require_equal(x: Array, x_axis: int, y: Array, y_axis: int) -> None:
    if not sizes_agree(x.sizes[x_axis], y.sizes[y_axis]):
        raise ValueError(f"shapes {x.shape} and {y.shape} are not aligned on the axes {x_axis} and {y_axis}")


@implements(np.tensordot)
def tensordot(a: object, b: object, axes: int | Sequence[Axes] = 2) -> Array:
    x, y = promoted(as_array(a), as_array(b))
    given = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    x_axes, y_axes = many_axes(given[0], x.ndim), many_axes(given[1], y.ndim)
    if len(x_axes) != len(y_axes):
        raise ValueError("shape-mismatch for sum")
    for x_axis, y_axis in zip(x_axes, y_axes, strict=True):
        _require_equal(x, x_axis, y, y_axis)
    left = _Operand(x, list(range(x.ndim)))
    right = _Operand(y, [x_axes[y_axes.index(at)] if at in y_axes else x.ndim + at for at in range(y.ndim)])
    kept = [label for label in left.labels + right.labels if label not in x_axes]
    return _contract(left, right, set(kept)).arranged(kept)


implements(np.linalg.tensordot)(lambda x1, x2, *, axes=2: tensordot(x1, x2, axes))


@implements(np.dot, np.ndarray.dot)
def dot(a: object, b: object) -> Array:
    x, y = as_array(a), as_array(b)
    if not (x.ndim and y.ndim):
        return x * y
    return matmul(x, y) if y.ndim <= 2 else tensordot(x, y, (-1, -2))


@implements(np.inner)
def _inner(a: object, b: object) -> Array:
    x, y = as_array(a), as_array(b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


implements(np.vdot)(lambda a, b: dot(conjugate(ravel(a)), ravel(b)))
implements(np.outer, np.linalg.outer)(lambda a, b: ravel(a)[:, None] * ravel(b))
if hasattr(np, "matvec"):  # from NumPy 2.2 on
    implements(np.matvec)(lambda x1, x2: matmul(x1, as_array(x2)[..., None])[..., 0])
    implements(np.vecmat)(lambda x1, x2: matmul(conjugate(x1)[..., None, :], x2)[..., 0, :])


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[object]) -> Array:
    chain = [as_array(x) for x in arrays]
    if len(chain) < 3 or any(x.ndim != 2 for x in chain[1:-1]) or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}:
        return functools.reduce(dot, chain)
    # Operand k has the axes k and k + 1, less the outer one for a vector at either end.
    ends = {end for end, x in ((0, chain[0]), (len(chain), chain[-1])) if x.ndim == 2}
    axes = [[k for k in (at, at + 1) if k in ends or 0 < k < len(chain)] for at in range(len(chain))]
    for left, right in itertools.pairwise(chain):
        _require_equal(left, -1, right, 0)  # einsum would broadcast a size of 1
    return _einsum(*(item for pair in zip(chain, axes, strict=True) for item in pair), sorted(ends))


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: object, x2: object, *, axis: int = -1, keepdims: bool = False) -> Array:
    x, y = conjugate(moveaxis(x1, axis, -1)), moveaxis(x2, axis, -1)
    _require_equal(x, -1, y, -1)
    result = total(x * y, -1, common_dtype(x, y))
    return expand_dims(result, axis) if keepdims else result


@implements(np.kron)
def _kron(a: object, b: object) -> Array:
    ndim = max(as_array(a).ndim, as_array(b).ndim)
    x, y = at_least(as_array(a), ndim), at_least(as_array(b), ndim)
    blocks = expand_dims(x, tuple(range(1, 2 * ndim, 2))) * expand_dims(y, tuple(range(0, 2 * ndim, 2)))
    return with_shape(blocks, [m * n for m, n in zip(x.shape, y.shape, strict=True)])


@implements(np.cross, np.linalg.cross)
def _cross(a: object, b: object, *, axis: int = -1) -> Array:
    x, y = moveaxis(a, axis, -1), moveaxis(b, axis, -1)
    if not (sizes_agree(x.sizes[-1], 3) and sizes_agree(y.sizes[-1], 3)):
        raise ValueError(f"a cross product takes vectors of 3 elements, got shapes {x.shape} and {y.shape}")
    return stack([x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


@implements(np.linalg.matrix_power)
def _matrix_power(a: object, n: int) -> Array:
    x = as_array(a)
    if x.ndim < 2 or not sizes_agree(*x.sizes[-2:]):
        raise ValueError(f"matrix_power needs square matrices, got shape {x.shape}")
    if n < 0:
        raise unsupported("np.linalg.matrix_power with a negative power")
    if n <= 1:
        return x if n else zeros(x.shape, x.dtype) + eye(x.shape[-1], dtype=x.dtype)
    half = _matrix_power(x @ x, n // 2)
    return half @ x if n % 2 else half


@implements(np.diagonal, np.ndarray.diagonal, effect="views")
def diagonal(a: object, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    def get(whole: Array) -> Array:
        corner = moveaxis(whole, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
        steps = iota(min(corner.shape[-2:]))
        return corner[..., steps, steps]

    if as_array(a).ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    return as_array(a).viewed(get, None)


@implements(np.diag, effect="views")
def _diag(v: object, k: int = 0) -> Array:
    x = as_array(v)
    if x.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if x.ndim == 2:
        return diagonal(x, k)
    steps, result = iota(x.size), zeros((x.size + abs(k),) * 2, x.dtype)
    result[steps + max(-k, 0), steps + max(k, 0)] = x
    return result


implements(np.diagflat)(lambda v, k=0: _diag(ravel(v), k))


@implements(np.vander)
def _vander(x: object, N: int | None = None, increasing: bool = False) -> Array:
    values = as_array(x)
    if values.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    powers = iota(values.size if N is None else N)
    return values[:, None] ** (powers if increasing else powers[::-1])


@implements(np.trace, np.ndarray.trace)
def _trace(a: object, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: object = None) -> Array:
    return total(diagonal(a, offset, axis1, axis2), -1, dtype)


implements(np.linalg.diagonal, effect="views")(lambda x, *, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype))


@dataclass(frozen=True)
class _Operand:
    """An array with a label for each axis. Axes that have the same label run together."""

    array: Array
    labels: list[int]

    def size_of(self, label: int) -> int:
        return self.array.shape[self.labels.index(label)]

    def arranged(self, labels: Sequence[int]) -> Array:
        """In the order of `labels`, with an axis of size 1 for each that it lacks."""
        ordered = transpose(self.array, [self.labels.index(label) for label in labels if label in self.labels])
        return expand_dims(ordered, [at for at, label in enumerate(labels) if label not in self.labels])

    def summed(self, kept: set[int]) -> _Operand:
        axes = [at for at, label in enumerate(self.labels) if label not in kept]
        array = total(self.array, axes, self.array.dtype) if axes else self.array
        return _Operand(array, [label for label in self.labels if label in kept])

    def without_repeats(self) -> _Operand:
        for first, label in enumerate(self.labels):
            if label in self.labels[first + 1 :]:
                second = self.labels.index(label, first + 1)
                _require_equal(self.array, first, self.array, second)
                rest = [other for at, other in enumerate(self.labels) if at not in (first, second)]
                return _Operand(diagonal(self.array, 0, first, second), [*rest, label]).without_repeats()
        return self


def _contract(x: _Operand, y: _Operand, kept: set[int]) -> _Operand:
    x, y = x.summed(kept | set(y.labels)), y.summed(kept | set(x.labels))
    batch = [label for label in x.labels if label in y.labels and label in kept]
    inner = [label for label in x.labels if label in y.labels and label not in kept]
    rows = [label for label in x.labels if label not in y.labels]
    columns = [label for label in y.labels if label not in x.labels]
    if not (inner and (rows or columns)):  # no element is used twice, so a fused loop beats a product
        labels = x.labels + columns
        return _Operand(x.arranged(labels) * y.arranged(labels), labels).summed(kept)
    left, right = x.arranged(batch + rows + inner), y.arranged(batch + inner + columns)
    heights, widths = [x.size_of(label) for label in rows], [y.size_of(label) for label in columns]
    depth = product([x.size_of(label) for label in inner])
    left = with_shape(left, [*left.shape[: len(batch)], product(heights), depth])
    right = with_shape(right, [*right.shape[: len(batch)], depth, product(widths)])
    result = matmul(left, right)
    return _Operand(with_shape(result, [*result.shape[:-2], *heights, *widths]), batch + rows + columns)


def _labels(text: str, elided: int) -> list[int]:
    """Letters are labelled by their codes, and the axes of an ellipsis by their negative positions."""
    before, dots, after = text.partition("...")
    if not set(before + after) <= set(string.ascii_letters):
        raise ValueError(f"einsum: invalid subscripts {text!r}")
    return [*map(ord, before), *range(-elided if dots else 0, 0), *map(ord, after)]


def _as_text(sublist: object) -> str:
    assert isinstance(sublist, Sequence)
    return "".join(
        "..." if item is ... else (string.ascii_uppercase + string.ascii_lowercase)[item] for item in sublist
    )


def _parse(operands: Sequence[object]) -> tuple[list[_Operand], list[int]]:
    if not isinstance(operands[0], str):
        output = "->" + _as_text(operands[-1]) if len(operands) % 2 else ""
        return _parse([",".join(map(_as_text, operands[1::2])) + output, *operands[: len(operands) // 2 * 2 : 2]])
    inputs, arrow, output = operands[0].replace(" ", "").partition("->")
    if len(texts := inputs.split(",")) != len(operands) - 1:
        raise ValueError(f"einsum: the subscripts name {len(texts)} operands, but {len(operands) - 1} are given")
    parsed = []
    for text, x in zip(texts, map(as_array, operands[1:]), strict=True):
        parsed.append(_Operand(x, _labels(text, x.ndim - len(text.replace("...", "")))))
        if len(parsed[-1].labels) != x.ndim:
            raise ValueError(f"einsum: the subscripts {text!r} do not fit an operand of shape {x.shape}")
    counts = Counter(label for operand in parsed for label in operand.labels)
    if not arrow:
        return parsed, sorted(label for label, count in counts.items() if label < 0 or count == 1)
    result = _labels(output, sum(label < 0 for label in counts))
    if len(set(result)) != len(result) or not {n for n in counts if n < 0} <= set(result) <= counts.keys():
        raise ValueError(f"einsum: the output subscripts {output!r} do not fit those of the operands")
    return parsed, result


def _without_broadcasts(operands: list[_Operand]) -> list[_Operand]:
    """Drop each axis of size 1 whose label is longer in another operand."""
    longest: dict[int, int] = {}
    for operand in operands:
        for label, size in zip(operand.labels, operand.array.sizes, strict=True):
            if size != 1 and not sizes_agree(longest.setdefault(label, size), size):
                raise ValueError(f"einsum: shapes {[x.array.shape for x in operands]} do not fit the subscripts")
    results = []
    for x in operands:
        axes = [at for at, label in enumerate(x.labels) if label in longest and x.array.sizes[at] == 1]
        results.append(_Operand(squeeze(x.array, axes), [n for at, n in enumerate(x.labels) if at not in axes]))
    return results


@implements(np.einsum, effect="views")
def _einsum(*operands: object, dtype: object = None, optimize: object = False) -> Array:
    """The order of the products is chosen here, whatever `optimize` says. It changes no more than the rounding."""
    parsed, output = _parse(operands)
    wanted = dtype_or(dtype, common_dtype(*(x.array for x in parsed)))
    pending = _without_broadcasts([_Operand(converted(x.array, wanted), x.labels).without_repeats() for x in parsed])

    # A size that is unknown only serves inference, where any order will do.
    sizes = {label: n if is_known(n) else 1 for x in pending for label, n in zip(x.labels, x.array.shape, strict=True)}

    def positions(tree: Tree) -> set[int]:
        return {tree} if isinstance(tree, int) else positions(tree[0]) | positions(tree[1])

    def evaluated(tree: Tree) -> _Operand:
        if isinstance(tree, int):
            return pending[tree]
        others = (x.labels for at, x in enumerate(pending) if at not in positions(tree))
        return _contract(evaluated(tree[0]), evaluated(tree[1]), set(output).union(*others))

    order = contraction_order([set(x.labels) for x in pending], set(output), sizes)
    result = evaluated(order).summed(set(output)).arranged(output)
    return result if result.ndim else Array(result.term, is_scalar=True)
