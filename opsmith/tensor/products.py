"""Sums of products over chosen axes, distances, and covariances."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence

import numpy as np

from opsmith.generated import _C_ops, definitions
from opsmith.runtime import normalize_axes
from opsmith.runtime.eager.methods import method, named
from opsmith.runtime.tensor import Tensor, TensorBase
from opsmith.tensor.manipulation import ANOTHER_RANK, rank_of, requiring, size_along
from opsmith.tensor.precision import in_float32

__all__ = ["einsum", "inner", "pdist", "tensordot", "vecdot"]


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """The sum of products that `equation` names, as in `einsum("bij,bjk->bik", x, y)`.

    Without `->`, the result has the letters that occur once, in order. `...` stands for axes that broadcast. The
    operands are taken in the cheapest order.
    """
    if not operands:
        raise ValueError("einsum: it needs at least one operand")
    return _C_ops.einsum(operands, equation)[0]


def _conj(x: Tensor) -> Tensor:
    return _C_ops.conj(x) if x.dtype.is_complex else x


def _axis_lists(axes: object) -> list[list[int]]:
    """One list or two, from a nest of sequences and tensors."""

    def plain(value: object) -> object:
        if isinstance(value, TensorBase) and not isinstance(value, Tensor):
            raise TypeError("tensordot: in a program, axes cannot be a tensor")
        return value.tolist() if isinstance(value, (Tensor, np.ndarray)) else value

    given = plain(axes)
    if not isinstance(given, Sequence):
        raise TypeError(f"tensordot: axes must be a number, a list of axes or two of them, got {axes!r}")
    lists = [list(item) for item in map(plain, given[:2]) if isinstance(item, Sequence)]
    return lists or [list(given)]


@method
def tensordot(x: Tensor, y: Tensor, axes: int | Sequence[object] | Tensor = 2, name: str | None = None) -> Tensor:
    """The sum of products over x's last `axes` axes and y's first, or over a list of axes for both, or one for each.

    The shorter of two lists is filled out from the other. An axis of size 1 broadcasts.
    """
    ranks = rank_of("tensordot", x), rank_of("tensordot", y)
    if isinstance(axes, (int, np.integer)):
        if not 0 <= axes <= min(ranks):
            raise ValueError(f"tensordot: axes must be from 0 to {min(ranks)}, got {axes}")
        lists = [list(range(-axes, 0)), list(range(axes))]
    else:
        lists = _axis_lists(axes)
    longest = max(lists, key=len)
    ours, theirs = (
        normalize_axes([*own, *longest[len(own) :]], rank, "tensordot: axis")
        for own, rank in zip((lists[0], lists[-1]), ranks, strict=True)
    )
    first = string.ascii_letters[: x.ndim]
    second = [
        first[ours[theirs.index(at)]] if at in theirs else string.ascii_letters[x.ndim + at] for at in range(y.ndim)
    ]
    kept = [letter for letter in (*first, *second) if (letter in first) != (letter in second)]
    return named(einsum(f"{first},{''.join(second)}->{''.join(kept)}", x, y), name)


@method
def inner(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The sum of products over the last axis of each. If either has one element, it is the plain product."""
    if not (rank_of("inner", x) and rank_of("inner", y)) or {1} in (set(x.shape), set(y.shape)):
        return named(_C_ops.multiply(x, y), name)
    if x.shape[-1] != y.shape[-1] and min(x.shape[-1], y.shape[-1]) >= 0:
        raise ValueError(f"inner: the last axes must be equally long, got shapes {x.shape} and {y.shape}")
    for operand in (x, y):
        if set(operand.shape) <= {1, -1}:
            count = math.prod(size_along(operand, axis) for axis in range(operand.ndim))
            x = requiring(x, count != 1, f"inner: an operand has one element, {ANOTHER_RANK}")
    x = requiring(x, size_along(x, -1) == size_along(y, -1), "inner: the last axes must be equally long")
    return tensordot(x, y, [-1], name)


def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The sum along `axis` of x's conjugate times y, with broadcasting."""
    return named(_C_ops.sum(_C_ops.multiply(_conj(x), y), axis), name)


def pdist(x: Tensor, p: float = 2.0, name: str | None = None) -> Tensor:
    """The p-norm of each row of x minus each later row, in one vector."""
    return named(_C_ops.euclidean_pdist(x) if p == 2 else _C_ops.pdist(x, p), name)


def _checked_weights(kind: str, weights: Tensor, samples: Tensor) -> Tensor:
    count = samples.shape[1]
    if rank_of("cov", weights) != 1 or (weights.shape[0] != count and min(weights.shape[0], count) >= 0):
        raise ValueError(f"cov: {kind} must be a vector of {count}, one for each sample, got shape {weights.shape}")
    weights = _C_ops.cast(weights, samples.dtype.real)
    if isinstance(weights, Tensor) and (weights < 0).any():
        raise ValueError(f"cov: {kind} cannot be negative")
    if isinstance(weights, Tensor) and kind == "fweights" and (weights != weights.round()).any():
        raise ValueError("cov: fweights must be whole numbers")
    return weights


@method
def cov(
    x: Tensor,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The covariances of the variables in x's rows, or in its columns unless `rowvar`. `ddof` makes them unbiased.

    `fweights` says how often each sample occurs, and `aweights` how much it counts.
    """
    if rank_of("cov", x) not in (1, 2):
        raise ValueError(f"cov: x must have 1 or 2 axes, got shape {x.shape}")
    return named(in_float32(definitions.var, lambda x: _covariances(x, rowvar, ddof, fweights, aweights), x), name)


def _covariances(x: Tensor, rowvar: bool, ddof: bool, fweights: Tensor | None, aweights: Tensor | None) -> Tensor:
    if x.ndim == 2 and not rowvar and x.shape[0] < 0:
        x = requiring(x, size_along(x, 0) != 1, f"cov: x has one row, {ANOTHER_RANK}")
    x = x[None] if x.ndim == 1 else x if rowvar or x.shape[0] == 1 else x.mT
    if fweights is None:
        weights = _C_ops.full_like(_C_ops.sum(x[:0], 0), 1, x.dtype.real)
    else:
        weights = _checked_weights("fweights", fweights, x)
    if aweights is not None:
        aweights = _checked_weights("aweights", aweights, x)
        weights = weights * aweights
    total = _C_ops.sum(weights)
    is_weighted = fweights is not None or aweights is not None
    if is_weighted and isinstance(total, Tensor) and total == 0:
        raise ValueError("cov: the weights add up to zero")
    centred = x - (_C_ops.sum(x * weights, 1, None, True) / total if is_weighted else _C_ops.mean(x, 1, True))
    lost = int(ddof) if aweights is None else _C_ops.sum(weights * aweights) * int(ddof) / total
    products = _C_ops.matmul(centred * weights if is_weighted else centred, _conj(centred), False, True)
    return _C_ops.squeeze(products / (total - lost).clip(0))


@method
def corrcoef(x: Tensor, rowvar: bool = True, name: str | None = None) -> Tensor:
    """Pearson's correlations of the variables in x's rows, or in its columns unless `rowvar`."""
    return named(in_float32(definitions.var, lambda x: _correlations(cov(x, rowvar)), x), name)


def _correlations(covariances: Tensor) -> Tensor:
    if not covariances.ndim:
        return _C_ops.divide(covariances, covariances)
    variances = einsum("ii->i", covariances)
    deviations = _C_ops.sqrt(_C_ops.real(variances) if variances.dtype.is_complex else variances)
    ratios = covariances / deviations[:, None] / deviations
    if ratios.dtype.is_complex:
        return _C_ops.complex(_C_ops.real(ratios).clip(-1, 1), _C_ops.imag(ratios).clip(-1, 1))
    return ratios.clip(-1, 1)
