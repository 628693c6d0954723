# mypy: no-warn-return-any
"""The entry points for sequences of several lengths. They are padded into a batch, and a mask hides the padding."""

from __future__ import annotations

from types import ModuleType
from typing import NamedTuple

from opsmith.kernels.attention.flash import Results, attend, chance_of, restricted, unpacked, usual_scale
from opsmith.kernels.indexing.rules import checked_below, positions, size_of
from opsmith.runtime import composite
from opsmith.runtime.eager.placement import place_of
from opsmith.runtime.tensor import Tensor


class Sequences(NamedTuple):
    """Where sequences lie along the first axis of a tensor. `starts` and `lengths` are columns."""

    starts: Tensor
    lengths: Tensor
    steps: Tensor  # the positions in the longest

    @classmethod
    def of(
        cls, ops: ModuleType, bounds: Tensor, longest: int, lengths: Tensor | None = None, is_padded: bool = False
    ) -> Sequences:
        if bounds.ndim != 1 or bounds.dtype.kind != "int" or bounds.shape[0] in (0, 1):
            raise ValueError(f"cu_seqlens must be a vector of at least 2 integers, got {bounds.meta}")
        starts = ops.cast(bounds[:-1], "int64")
        if is_padded:
            starts = positions(ops, size_of(ops, starts, 0), bounds) * longest
        lengths = checked_below(ops, bounds[1:] - bounds[:-1] if lengths is None else lengths, longest + 1)
        return cls(ops.unsqueeze(starts, [1]), ops.unsqueeze(lengths, [1]), positions(ops, longest, bounds))

    def _tokens(self, ops: ModuleType) -> tuple[Tensor, Tensor]:
        """The token at each place of the batch, and whether that is padding, which takes token 0."""
        is_padding = self.steps >= self.lengths
        tokens = self.starts + self.steps
        return ops.flatten(ops.where(is_padding, ops.full_like(tokens, 0), tokens), 0, 1), ops.flatten(is_padding, 0, 1)

    def padded(self, ops: ModuleType, x: Tensor) -> Tensor:
        tokens, is_padding = self._tokens(ops)
        rows = _blanked(ops, ops.index_select(x, checked_below(ops, tokens, size_of(ops, x, 0))), is_padding)
        sizes = [size_of(ops, self.starts, 0), size_of(ops, self.steps, 0)]
        return ops.reshape(rows, [*sizes, size_of(ops, x, 1), size_of(ops, x, 2)])

    def unpadded(self, ops: ModuleType, batch: Tensor, like: Tensor) -> Tensor:
        """The tokens of `like` that belong to no sequence get zeros."""
        tokens, is_padding = self._tokens(ops)
        zeros = ops.full(
            [size_of(ops, like, 0), *(size_of(ops, batch, at) for at in (2, 3))], 0, like.dtype, place_of(like)
        )
        return ops.index_add(zeros, tokens, _blanked(ops, ops.flatten(batch, 0, 1), is_padding), 0)


def _blanked(ops: ModuleType, rows: Tensor, is_padding: Tensor) -> Tensor:
    return ops.masked_fill(rows, ops.unsqueeze(is_padding, [1, 2]), ops.full((), 0, rows.dtype, place_of(rows)))


def _attend_ragged(
    ops: ModuleType,
    tensors: tuple[Tensor, Tensor, Tensor],
    queries: Sequences,
    keys: Sequences,
    mask: Tensor | None,
    lead: Tensor | None,
    scale: float,
    chance: float,
    seed_offset: Tensor | None = None,
    return_softmax: bool = False,
    return_lse: bool = False,
) -> Results:
    """With `lead`, a column, each query sees the keys up to so far beyond its own position."""
    q, k, v = tensors
    if not q.ndim == k.ndim == v.ndim == 3:
        raise ValueError(f"the inputs must be [tokens, heads, size], got {q.shape}, {k.shape} and {v.shape}")
    seen = ops.unsqueeze(keys.steps < keys.lengths, [1, 2])
    if lead is not None:
        seen = seen & (keys.steps <= ops.unsqueeze(queries.steps + lead, [1, 3]))
    if return_softmax:
        seen = seen & ops.unsqueeze(queries.steps < queries.lengths, [1, 3])
    batch = queries.padded(ops, q), keys.padded(ops, k), keys.padded(ops, v)
    results = attend(
        ops, batch, restricted(ops, mask, seen), scale, False, chance, seed_offset, return_softmax, return_lse
    )
    return results._replace(out=queries.unpadded(ops, results.out, q))


@composite
def flash_attn_unpadded(
    ops: ModuleType,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    seed_offset: Tensor | None,
    mask: Tensor | None,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float,
    causal: bool,
    return_softmax: bool,
    is_test: bool,
    rng_name: str,
    is_padded: bool = False,
) -> tuple[Tensor, Tensor | None]:
    queries = Sequences.of(ops, cu_seqlens_q, max_seqlen_q, is_padded=is_padded)
    keys = Sequences.of(ops, cu_seqlens_k, max_seqlen_k, is_padded=is_padded)
    lead, chance = keys.lengths - queries.lengths if causal else None, chance_of(dropout, is_test, rng_name)
    return _attend_ragged(ops, (q, k, v), queries, keys, mask, lead, scale, chance, seed_offset, return_softmax)[:2]


@composite
def flash_attn_varlen_qkvpacked(ops: ModuleType, qkv: Tensor, *others: object) -> tuple[Tensor, Tensor | None]:
    return flash_attn_unpadded(ops, *unpacked(ops, qkv, 4), *others)  # type: ignore[arg-type]


@composite
def memory_efficient_attention(
    ops: ModuleType,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None,
    causal_diagonal: Tensor | None,
    seqlen_k: Tensor | None,
    max_seqlen_q: int,
    max_seqlen_k: int,
    causal: bool,
    dropout_p: float,
    scale: float,
    is_test: bool,
    return_lse: bool,
) -> tuple[Tensor, Tensor | None, Tensor]:
    scale, chance = usual_scale(query) if scale < 0 else scale, 0.0 if is_test else dropout_p
    if all(x is None for x in (cu_seqlens_q, cu_seqlens_k, causal_diagonal, seqlen_k)):
        results = attend(ops, (query, key, value), bias, scale, causal, chance, return_lse=return_lse)
        return results.out, results.softmax_lse, results.seed_offset
    if cu_seqlens_q is None or cu_seqlens_k is None or any(x.shape[:1] not in ([1], [-1]) for x in (query, key, value)):
        raise ValueError("memory_efficient_attention: sequences need both cu_seqlens, and a batch of 1")
    queries = Sequences.of(ops, cu_seqlens_q, max_seqlen_q)
    keys = Sequences.of(ops, cu_seqlens_k, max_seqlen_k, seqlen_k)
    lead = ops.full_like(keys.lengths, 0) if causal else None
    if causal and causal_diagonal is not None:
        lead = ops.unsqueeze(ops.cast(causal_diagonal, "int64"), [1])
    q, k, v = (ops.flatten(x, 0, 1) for x in (query, key, value))
    results = _attend_ragged(ops, (q, k, v), queries, keys, bias, lead, scale, chance, return_lse=return_lse)
    return ops.unsqueeze(results.out, [0]), results.softmax_lse, results.seed_offset
