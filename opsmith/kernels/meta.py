"""infer_meta functions that suit many ops. Any library can name them."""

from __future__ import annotations

from opsmith.runtime import UNKNOWN, DType, Meta, broadcast_shapes, infer_meta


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
    return Meta(broadcast_shapes(*(x.shape for x in operands)), dtype if dtype.kind == "float" else "float32")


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
