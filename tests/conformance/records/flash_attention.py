"""The entry points of flash attention, against a loop over the queries."""

import numpy as np

from tests.conformance.kit import WIDE, N, T, case, record

OPTIONS = {"sizes": (1, 17), "dtypes": ("float16", "float32", "float64"), "differentiated": 1}


def attend(q, k, v, sees, scale=None, bias=None):
    """`sees(item, head, query, key)` is the mask. It gives the result, the weights and their log sums."""
    (batch, queries, heads, size), keys = q.shape, k.shape[1]
    out, weights = np.zeros((*q.shape[:3], v.shape[3])), np.zeros((batch, heads, queries, keys))
    sums, bias = np.zeros(weights.shape[:3]), np.broadcast_to(0 if bias is None else bias, weights.shape)
    for b, h, i in np.ndindex(sums.shape):
        serving, seen = h // (heads // k.shape[2]), [j for j in range(keys) if sees(b, h, i, j)]
        shares = np.exp(k[b, seen, serving] @ q[b, i, h] * (scale or size**-0.5) + bias[b, h, i, seen])
        sums[b, h, i], weights[b, h, i, seen] = shares.sum(), shares / shares.sum()
        out[b, i, h] = weights[b, h, i] @ v[b, :, serving]
    with np.errstate(divide="ignore"):
        return out, weights, np.log(sums)


def flash_attn(q, k, v, attn_mask, causal, return_softmax, scale=None, hides=lambda *place: False):
    lead = k.shape[1] - q.shape[1] if causal else np.inf
    out, weights, lse = attend(q, k, v, lambda b, h, i, j: j <= i + lead and not hides(b, h, i, j), scale, attn_mask)
    return out, weights if return_softmax else None, lse, np.zeros(2, int)


def unpack(qkv):
    return np.concatenate(list(np.moveaxis(qkv, -3, 0)[:-2]), -2), qkv[..., -2, :, :], qkv[..., -1, :, :]


def qkv(queries, keys, batch=(2,)):
    return T(*batch, queries, 4, 2), T(*batch, keys, 2, 2), T(*batch, keys, 2, 2)


record(
    "attention_logsumexp",
    lambda query, key, mask, scale, is_causal: attend(
        query, key, key, lambda b, h, i, j: j <= i or not is_causal, scale, mask
    )[2],
    case(*qkv(N, 3)[:2], None, 0.5, True),
    case(*qkv(2, N)[:2], T(4, 1, N), 0.5),
    sizes=(0, 17),
    dtypes=("float32",),
)
record(
    "calc_reduced_attn_scores",
    lambda q, k, softmax_lse: (
        (np.exp(np.einsum("bqhd,bkhd->bhqk", q, k.repeat(2, 2)) / 2**0.5 - softmax_lse[..., None]))
        .sum(2, keepdims=True)
        .astype("float32")
    ),
    case(*qkv(3, N)[:2], T(2, 4, 3, dtype=WIDE)),
    sizes=(0, 17),
    dtypes=("float16", "float32"),
)
record(
    "flash_attn",
    lambda q, k, v, attn_mask, causal, return_softmax, scale: flash_attn(
        q, k, v, attn_mask, causal, return_softmax, scale
    ),
    case(*qkv(N, 5), None, None, causal=True),
    case(*qkv(3, 3), None, T(3, 3), 0.5, True, True, True, scale=0.25),
    case(*qkv(2, 3), None, T(2, 3), causal=True),
    **OPTIONS,
)
record(
    "flash_attn_qkvpacked",
    lambda qkv, causal: flash_attn(*unpack(qkv), None, causal, False),
    case(T(2, N, 4, 2, 2), None, None, causal=True),
    **OPTIONS,
)


def flashmask_attention(q, k, v, startend_row_indices, causal):
    def hides(b, h, i, j):
        bounds = list(startend_row_indices[b, h * startend_row_indices.shape[1] // q.shape[2], j])
        if len(bounds) == (1 if causal else 2):
            bounds = [bounds[0], np.inf, 0, bounds[-1] * (not causal)]
        return any(start <= i < end for start, end in zip(bounds[::2], bounds[1::2], strict=True))

    return flash_attn(q, k, v, None, causal, False, hides=hides)


def bounds(heads, count):
    return np.random.default_rng(count).integers(6, size=(2, heads, 4, count), dtype="int32")


record(
    "flashmask_attention",
    flashmask_attention,
    case(*qkv(N, 4), bounds(1, 1), None, causal=True),
    case(*qkv(4, 4), bounds(2, 2), None, causal=True),
    case(*qkv(4, 4), bounds(4, 2), None),
    case(*qkv(5, 4), bounds(1, 4), None),
    **OPTIONS,
)


def ragged(q, k, v, query_spans, key_spans, scale, leads):
    """A span is a start and a length."""
    out = np.zeros_like(q)
    for (row, rows), (column, columns), lead in zip(query_spans, key_spans, leads, strict=True):
        parts = q[None, row : row + rows], k[None, column : column + columns], v[None, column : column + columns]
        out[row : row + rows] = attend(*parts, lambda b, h, i, j, lead=lead: j <= i + lead, scale)[0][0]
    return out


def flash_attn_unpadded(q, k, v, cu_seqlens_q, cu_seqlens_k, scale, causal, pitch=0):
    rows, columns = np.diff(cu_seqlens_q), np.diff(cu_seqlens_k)
    starts = [np.arange(len(rows)) * pitch if pitch else cu[:-1] for cu in (cu_seqlens_q, cu_seqlens_k)]
    spans = zip(starts[0], rows, strict=True), zip(starts[1], columns, strict=True)
    return ragged(q, k, v, *spans, scale, columns - rows + (0 if causal else np.inf)), None


ROWS, COLUMNS = np.array([0, 2, 2, 5], "int32"), np.array([0, 4, 5, 7], "int32")
FIXED = OPTIONS | {"sizes": (1, 5)}
record(
    "flash_attn_unpadded",
    lambda q, k, v, cu_seqlens_q, cu_seqlens_k, scale, causal: flash_attn_unpadded(
        q, k, v, cu_seqlens_q, cu_seqlens_k, scale, causal
    ),
    case(T(5, N, 2), T(7, N, 2), T(7, N, 2), ROWS, COLUMNS, None, None, 3, 4, 0.5),
    case(*qkv(6, 7, ()), ROWS, COLUMNS, None, None, 4, 4, 0.5, causal=True),
    **FIXED,
)
record(
    "flash_attn_varlen_qkvpacked",
    lambda qkv, cu_seqlens_q, scale, causal, max_seqlen_q, varlen_padded: flash_attn_unpadded(
        *unpack(qkv), cu_seqlens_q, cu_seqlens_q, scale, causal, max_seqlen_q * varlen_padded
    ),
    case(T(9, 4, N, 2), ROWS, ROWS, None, None, 3, 3, 0.5),
    case(T(5, 3, 2, 2), ROWS, ROWS, None, None, 3, 3, 0.5, causal=True, varlen_padded=False),
    **FIXED,
)


def memory_efficient_attention(query, key, value, bias, cu_seqlens_q, cu_seqlens_k, causal_diagonal, seqlen_k, scale):
    if cu_seqlens_q is None:
        out, _, lse = attend(query, key, value, lambda b, h, i, j: j <= i, None, bias)
        return out, lse, np.zeros(2, int)
    spans = zip(cu_seqlens_q[:-1], np.diff(cu_seqlens_q), strict=True), zip(cu_seqlens_k[:-1], seqlen_k, strict=True)
    return ragged(query[0], key[0], value[0], *spans, scale, causal_diagonal)[None], ..., np.zeros(2, int)


record(
    "memory_efficient_attention",
    memory_efficient_attention,
    case(*qkv(N, 5), T(2, 4, N, 5), None, None, None, None, -1, -1, True, 0.0, -1.0, False),
    case(*qkv(5, 7, (1,)), None, ROWS, COLUMNS, np.array([1, 0, 0]), np.array([2, 1, 2]), 3, 4, True, 0.5, 0.5, True),
    **OPTIONS,
)


def sparse_attention(q, k, v, offset, columns, key_padding_mask, attn_mask):
    def sees(b, h, i, j):
        is_shown = key_padding_mask is None or (key_padding_mask[b, j] and attn_mask[i, j])
        return is_shown and j in columns[b, h, offset[b, h, i] : offset[b, h, i + 1]]

    return attend(*(x.swapaxes(1, 2) for x in (q, k, v)), sees)[0].swapaxes(1, 2)


CSR = np.array([[[0, 2, 2, 5], [0, 1, 3, 4]]], "int32"), np.array([[[0, 2, 0, 1, 2], [1, 0, 2, 1, -1]]], "int32")
record(
    "sparse_attention",
    sparse_attention,
    case(T(1, 2, 3, 2), T(1, 2, 3, 2), T(1, 2, 3, N), *CSR, None, None),
    case(*[T(1, 2, 3, 2)] * 3, *CSR, np.array([[1, 0, 1]]), np.tri(3, dtype=int)),
    **OPTIONS,
)
