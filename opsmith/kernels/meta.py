"""infer_meta functions that suit many ops. Any library can name them. Below them are checks of arguments."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

from opsmith.runtime import UNKNOWN, DType, Meta, broadcast_shapes, infer_meta, shapes_agree

if TYPE_CHECKING:
    from types import ModuleType

    import numpy as np
    from numpy.typing import NDArray

    from opsmith.runtime.tensor import Tensor

Array: TypeAlias = "np.ndarray"
Floats: TypeAlias = "NDArray[np.floating]"
Integers: TypeAlias = "NDArray[np.signedinteger]"
Ops: TypeAlias = "ModuleType"  # what a `@composite` rule calls ops through


@infer_meta
def UnchangedInferMeta(x: Meta) -> Meta:
    return x


@infer_meta
def UnchangedMultiInferMeta(x: list[Meta]) -> list[Meta]:
    return x


@infer_meta
def ElementwiseInferMeta(x: Meta, y: Meta) -> Meta:
    return Meta(broadcast_shapes(x.shape, y.shape), x.dtype)


@infer_meta
def FloatResultInferMeta(*operands: Meta) -> Meta:
    """Broadcasts, and turns integers and bools into float32."""
    dtype = operands[0].dtype
    return Meta(broadcast_shapes(*(x.shape for x in operands)), dtype if dtype.is_inexact else "float32")


@infer_meta
def CreateInferMeta(shape: tuple[int, ...], dtype: DType | None) -> Meta:
    if any(size < 0 and size is not UNKNOWN for size in shape):
        raise ValueError(f"shape cannot hold a negative size, got {list(shape)}")
    return Meta(shape, dtype or "float32")


@infer_meta
def CreateLikeInferMeta(x: Meta, dtype: DType | None) -> Meta:
    return Meta(x.shape, dtype or x.dtype)


@infer_meta
def GeneralUnaryGradInferMeta(x: Meta) -> Meta:
    return x


@infer_meta
def GeneralBinaryGradInferMeta(x: Meta | None, y: Meta | None) -> tuple[Meta | None, Meta | None]:
    return x, y


@infer_meta
def GeneralTernaryGradInferMeta(x: Meta | None, y: Meta | None, z: Meta | None) -> tuple[Meta | None, ...]:
    return x, y, z


def check_shape(name: str, array: Array, *sizes: int | str) -> None:
    """For `@arraywise` bodies. A word among `sizes` stands for any size."""
    if array.ndim != len(sizes) or any(
        not isinstance(b, str) and a != b for a, b in zip(array.shape, sizes, strict=True)
    ):
        raise ValueError(f"{name} must have the shape [{', '.join(map(str, sizes))}]")


def require_shape(name: str, x: Meta, *sizes: int) -> None:
    """For infer_meta functions. On either side, -1 stands for any size."""
    if not shapes_agree(x.shape, sizes):
        raise ValueError(f"{name} must have the shape [{', '.join('any' if n < 0 else str(n) for n in sizes)}]")


def check_integers(name: str, array: Array) -> None:
    """NumPy would take an index of bools for a mask."""
    if array.dtype.kind != "i":
        raise TypeError(f"{name} must hold signed integers")


def any_unknown(numbers: Iterable[int]) -> bool:
    """Whether a program computes one of an attribute's numbers."""
    return any(number is UNKNOWN for number in numbers)


def size_along(ops: ModuleType, x: Tensor, axis: int) -> int | Tensor:
    """For a rule: a size as a number, or as a program's value if it is not known yet."""
    return x.shape[axis] if x.shape[axis] >= 0 else ops.shape(x)[axis]
