"""Rotary position embeddings (Su et al., 2021)."""

from __future__ import annotations

from opsmith import _C_ops
from opsmith.generated import definitions
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor
from opsmith.tensor.precision import in_float32
from opsmith.tensor.reduction import cast_if


def fused_rotary_position_embedding(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    sin: Tensor | None = None,
    cos: Tensor | None = None,
    position_ids: Tensor | None = None,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Tensor | None, ...]:
    """q, k and v, of [batch, length, heads, size], with pairs of elements turned by the angles of their position.

    A pair is two neighbours with `use_neox_rotary_style`, and otherwise one from each half. sin and cos are
    [positions, size] or [1, positions, 1, size], and `position_ids`, [batch, length], picks among those. Without them,
    pair i turns by `position / rotary_emb_base ** (2 * i / size)`. `time_major` swaps the batch and the length.
    """
    caller = "fused_rotary_position_embedding"
    if q.ndim != 4 or q.shape[3] % 2:
        raise ValueError(f"{caller}: q must have 4 axes, of which the last is even, got shape {q.shape}")
    if (sin is None) != (cos is None):
        raise ValueError(f"{caller}: give both sin and cos, or neither")
    size, place, axis = q.shape[3], place_of(q), 0 if time_major else 1
    if position_ids is None:
        length = q.shape[axis] if q.shape[axis] >= 0 else _C_ops.shape(q)[axis]
        position_ids = _C_ops.arange(0, length, 1, "int64", place).unsqueeze(0)
    positions = (position_ids.transpose([1, 0]) if time_major else position_ids).unsqueeze(2)
    if sin is None or cos is None:
        elements = _C_ops.arange(0, size, 1, "float64", place)
        pairs = elements // 2 if use_neox_rotary_style else elements % (size // 2)
        angles = positions.unsqueeze(3).astype("float64") / rotary_emb_base ** (pairs * (2 / size))
        sines, cosines = angles.sin(), angles.cos()
    else:
        sines, cosines = (_C_ops.embedding(positions, _rows(caller, table)) for table in (sin, cos))

    def turned(x: Tensor) -> Tensor:
        if use_neox_rotary_style:
            partners = _C_ops.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(3)
        else:
            partners = _C_ops.concat([-x[..., size // 2 :], x[..., : size // 2]], -1)
        return _C_ops.add(x * cast_if(cosines, x.dtype), partners * cast_if(sines, x.dtype))

    return tuple(None if x is None else in_float32(definitions.multiply, turned, x) for x in (q, k, v))


def _rows(caller: str, table: Tensor) -> Tensor:
    if table.ndim != 2 and (table.ndim != 4 or table.shape[::2] != [1, 1]):
        raise ValueError(
            f"{caller}: sin and cos must be [positions, size] or [1, positions, 1, size], got {table.shape}"
        )
    return table.flatten(0, -2)
